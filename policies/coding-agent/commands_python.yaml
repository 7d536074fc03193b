# Python. Tests and builds run the project's own code. `python -c`, scripts and installs ask.

command_lists:
  coding:
    variables: PYTHONPATH=* PYTHONUNBUFFERED=* PYTHONDONTWRITEBYTECODE=* PYTHONHASHSEED=*
    commands:
      python --version, python -V, uv --version, pip --version, poetry --version, ruff --version:
        {effect: read, flags: [], operands: none}
      python3, python3.[0-9], python3.[0-9][0-9], .venv/bin/python, ./.venv/bin/python: {then: python}
      .venv/bin/python3, venv/bin/python, ./venv/bin/python: {then: python}
      pip3: {then: pip}
      python -m:
        then: ""
        only: pytest mypy pyright ruff black isort flake8 pylint coverage pip tox
      uv run:
        then: ""
        flags: -q --quiet --frozen --locked --no-sync --offline --dev --all-extras --all-groups
        name: --extra --group --package
        folder: --directory
      poetry run, pipenv run: {then: ""}
      .venv/bin/pytest, ./.venv/bin/pytest, venv/bin/pytest: {then: pytest}
      .venv/bin/ruff, ./.venv/bin/ruff: {then: ruff}
      .venv/bin/mypy, ./.venv/bin/mypy: {then: mypy}
      # A virtual environment's script is the project's code, and it changes PATH.
      source .venv/bin/activate, source venv/bin/activate, . .venv/bin/activate, . venv/bin/activate:
        {effect: write, flags: [], operands: none}

      pip list, pip show, pip freeze, pip check, uv pip list, uv pip show, uv pip freeze, poetry show:
        {effect: read, flags: [], name: --format, operands: name}

      pytest:
        effect: write
        flags:
          - -q -v -x -s -l -ra -rA -rf -rs -rx -rE -rP -rfE --quiet --verbose --exitfirst --lf --ff --sw
          - --last-failed --failed-first --co --collect-only --no-header --no-summary --showlocals
          - --disable-warnings --strict-markers --cov --no-cov --cov-branch --doctest-modules --version
          - --fixtures --markers --setup-show --runxfail --cache-clear --benchmark-disable
        name:
          - -n --tb --maxfail --durations --timeout --color --capture --dist --cov-fail-under
          - --log-level --log-cli-level --import-mode --asyncio-mode --reruns
        text: -k -m
        lists: --ignore --ignore-glob --deselect
        writes: --junitxml --junit-xml --cov-report
        operands: reads
        except: "@*"   # a file of more arguments
      # Not with a module's name, which could be that of any installed module.
      python -m unittest:
        {effect: write, flags: -v -q -f -b, text: -k, operands: reads, only: "test* */test*"}
      python -m unittest discover: {effect: write, flags: -v -q -f -b, text: -p -k, reads: -s -t}
      python manage.py test, python manage.py check:
        {effect: write, flags: --keepdb --parallel --failfast --noinput, name: -v, operands: name}
      coverage run -m: {then: python -m}
      coverage report, coverage html, coverage xml: {effect: write, flags: -m --show-missing}
      tox, nox: {effect: write, flags: -q -p, operands: none}
      python -m py_compile, python -m compileall: {effect: write, flags: -q}
      python -m json.tool: {effect: write, flags: --sort-keys, operands: reads none}

      ruff check, ruff format:
        effect: write
        flags: -q --fix --no-fix --unsafe-fixes --check --diff --quiet --statistics --preview --no-cache
        text: --select --extend-select --ignore --output-format --line-length --exclude
        except: &arguments "@*"
      black, isort: {effect: write, flags: -q --check --check-only --diff, name: -l --line-length --profile}
      mypy, pyright, basedpyright, ty check, flake8, pylint, bandit:
        effect: write
        flags:
          - -q -r -E --strict --ignore-missing-imports --no-error-summary --show-error-codes --pretty
          - --check-untyped-defs --no-incremental --explicit-package-bases --count --statistics
        text: --select --ignore --disable --max-line-length --python-version --follow-imports --exclude
        reads: --config-file
        operands: reads
        except: *arguments
      pre-commit run: {effect: write, flags: -a -v --all-files --files --show-diff-on-failure}
