"""The installation's keys, which never enter the database, and the run keys that they wrap."""

import fcntl
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated

import msgspec
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fuseone.store.locks import locked
from fuseone.trail.acts import KeyUse
from fuseone.trail.digests import Digests
from fuseone.trail.signing import Signer
from fuseone.verifier.notes import KEY_NAME, VerifierKey

_NONCE_BYTES = 12
_KEY_ID_BYTES = 4

_Secret = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class KeysError(Exception):
    pass


class RunKey:
    """Encrypts one run's content, each item bound to its ref."""

    __slots__ = ("_cipher", "digests", "wrapped")

    def __init__(self, secret: bytes, wrapped: bytes) -> None:
        self.wrapped = wrapped
        self.digests = Digests(secret)
        self._cipher = AESGCM(secret)

    def encrypt(self, ref: str, plain: bytes) -> bytes:
        return _encrypt(self._cipher, plain, ref)


def decrypt(key: RunKey | None, ref: str, sealed: bytes) -> bytes | None:
    """All content is decrypted here. None if the key is gone, or the bytes are not that ref's."""
    try:
        return _decrypt(key._cipher, sealed, ref) if key else None
    except InvalidTag:
        return None


class Secrets(msgspec.Struct, omit_defaults=True):
    """The contents of keys.json. In each list the newest key is last."""

    origin: Annotated[str, msgspec.Meta(pattern=rf"^{KEY_NAME}\Z")]
    digest: _Secret
    wrapping: Annotated[list[_Secret], msgspec.Meta(min_length=1)]
    signing: Annotated[list[_Secret], msgspec.Meta(min_length=1)]
    retired: list[str] = []  # the verifier keys of signing keys that are gone


class Keys:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "keys.json"
        self.reload()

    @staticmethod
    def create(folder: Path) -> bool:
        """Makes keys unless there are some. Of two processes that race, one's keys win whole."""
        if (folder / "keys.json").exists():
            return False
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        new = [secrets.token_bytes(32) for _ in range(3)]
        made = Secrets(f"fuseone/{secrets.token_hex(8)}", new[0], [new[1]], [new[2]])
        with _locked(folder):
            if (folder / "keys.json").exists():
                return False
            _write(folder / "keys.json", made)
        return True

    def reload(self) -> None:
        """Another process may have added or retired a key."""
        try:
            self.secrets = msgspec.json.decode(self.path.read_bytes(), type=Secrets)
        except OSError as error:
            raise KeysError(f"Cannot read the keys at {self.path}: {error.strerror}.") from None
        except msgspec.DecodeError:
            raise KeysError(f"{self.path} is not a FuseOne key file.") from None
        self.signers = [Signer(self.secrets.origin, seed) for seed in self.secrets.signing]
        self._wrapping = {_key_id(key): AESGCM(key) for key in self.secrets.wrapping}

    @property
    def verifier_keys(self) -> list[VerifierKey]:
        return [signer.key for signer in self.signers]

    @property
    def retired_keys(self) -> list[VerifierKey]:
        return [VerifierKey.parse(text) for text in self.secrets.retired]

    def names(self, use: KeyUse) -> list[str]:
        """What steps call the keys of one use, oldest first."""
        if use == "signing":
            return [str(key) for key in self.verifier_keys]
        return [id.hex() for id in self._wrapping]

    def add(self, use: KeyUse) -> str:
        with self._editing() as held:
            getattr(held, use).append(secrets.token_bytes(32))
        return self.names(use)[-1]

    def destroy(self, use: KeyUse, names: Collection[str]) -> None:
        with self._editing() as held:
            named = dict(zip(self.names(use), getattr(held, use), strict=True))
            setattr(held, use, [key for name, key in named.items() if name not in names])
            if use == "signing":
                held.retired += [name for name in named if name in names]

    def require_writable(self) -> None:
        if not os.access(self.path.parent, os.W_OK):
            raise KeysError(
                f"{self.path.parent} is read-only. Point FUSEONE_KEYS at a writable copy, "
                "and hand the changed file to every replica afterwards."
            )

    @contextmanager
    def _editing(self) -> Iterator[Secrets]:
        self.require_writable()
        with _locked(self.path.parent):
            self.reload()
            yield self.secrets
            _write(self.path, self.secrets)
            self.reload()

    def digest(self, purpose: str, value: str) -> str:
        """A keyed digest that is the same in every run, for subjects and calls' keys."""
        text = f"{purpose}\0{value}".encode("utf-8", "surrogatepass")
        return blake3(text, key=self.secrets.digest).hexdigest(16)

    def new_run_key(self, run: str, wrapping_key: str = "") -> RunKey:
        """`wrapping_key` is the one that the installation's chain names; before any, the first."""
        secret = secrets.token_bytes(32)
        return RunKey(secret, self._wrap(run, secret, wrapping_key or self.names("wrapping")[0]))

    def run_key(self, run: str, wrapped: bytes) -> RunKey:
        return RunKey(self._unwrap(run, wrapped), wrapped)

    def rewrap(self, run: str, wrapped: bytes, wrapping_key: str) -> bytes:
        return self._wrap(run, self._unwrap(run, wrapped), wrapping_key)

    def _wrap(self, run: str, secret: bytes, wrapping_key: str) -> bytes:
        id = bytes.fromhex(wrapping_key)
        return id + _encrypt(self._cipher(id, run), secret, run)

    def _unwrap(self, run: str, wrapped: bytes) -> bytes:
        try:
            return _decrypt(
                self._cipher(wrapped[:_KEY_ID_BYTES], run), wrapped[_KEY_ID_BYTES:], run
            )
        except InvalidTag:
            raise self._foreign(run) from None

    def _cipher(self, id: bytes, run: str) -> AESGCM:
        if id not in self._wrapping:
            self.reload()
        if id not in self._wrapping:
            raise self._foreign(run)
        return self._wrapping[id]

    def _foreign(self, run: str) -> KeysError:
        return KeysError(
            f"The keys at {self.path} are not this database's: they do not open {run}. "
            "Point FUSEONE_KEYS or FUSEONE_DATA at the keys that it was made with."
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time. What it did to the folder is durable when the block ends."""
    with locked(folder, fcntl.LOCK_EX) as directory:
        yield
        os.fsync(directory)


def _write(path: Path, held: Secrets) -> None:
    """Readers see the old file or the new one, with the old one's owner and mode."""
    with NamedTemporaryFile(dir=path.parent, delete=False) as file:
        if path.exists():
            old = path.stat()
            os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), old.st_mode)
        file.write(msgspec.json.format(msgspec.json.encode(held)))
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _key_id(key: bytes) -> bytes:
    return blake3(key, derive_key_context="fuseone wrapping key id v1").digest(_KEY_ID_BYTES)


def _encrypt(cipher: AESGCM, plain: bytes, bound_to: str) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, plain, bound_to.encode())


def _decrypt(cipher: AESGCM, sealed: bytes, bound_to: str) -> bytes:
    if len(sealed) < _NONCE_BYTES:
        raise InvalidTag
    return cipher.decrypt(
        sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], bound_to.encode()
    )
