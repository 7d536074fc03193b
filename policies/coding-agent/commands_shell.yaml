# Looking around, text tools and wrappers. Add your own commands in a file of your own:
# docs/policies/shell.md describes the keys.

command_lists:
  coding:
    variables:
      - CI=* NO_COLOR=* FORCE_COLOR=* CLICOLOR=* TERM=* COLUMNS=* TZ=* LANG=* LC_*=* DEBUG=*
      - VERBOSE=* LOG_LEVEL=* PAGER=cat PAGER=
    commands:
      cd: {effect: read, flags: [], operands: folder none}
      pwd, true, false, whoami, id, uname, nproc, arch, uptime, free, sw_vers, sleep: &words
        {effect: read, operands: text}
      echo, seq, basename, dirname, tr, which: *words
      command -v, type: {effect: read, flags: -a, operands: name}
      # With %n it sets a variable, and zsh evaluates what it prints as a number.
      printf: {effect: read, flags: [], operands: text, except: "*%[!s]*"}
      date: {effect: read, flags: -u -R -I -Iseconds --utc --iso-8601, operands: text, only: +*}
      test, [: {effect: read, flags: -e -f -d -s -r -w -x -L -h -n -z, operands: lists}
      set -e, set -eu, set -o pipefail, set -eo pipefail, set -euo pipefail:
        {effect: read, flags: [], operands: none}
      export: {effect: read, flags: [], operands: variable, only: "*=*"}

      env: {then: "", operands: variable}
      time: {then: "", flags: -p}
      nice: {then: "", name: -n}
      timeout, gtimeout:
        {then: "", flags: --foreground --preserve-status, name: -k -s --signal, operands: name}

      # These show names and sizes, so they may name a secret file.
      ls, stat, df, realpath, readlink: {effect: read, operands: lists}
      wc: {effect: read, flags: -l -w -c -m -L --lines --words --bytes --chars, operands: lists}
      du:
        effect: read
        flags: -a -c -h -k -m -s -x -d --max-depth --apparent-size
        text: --exclude
        operands: lists
      file: {effect: read, flags: -b -i -I --brief --mime --mime-type, operands: lists}
      tree:
        effect: read
        flags: -a -d -f -i -h -s -C -F -L --dirsfirst --gitignore --noreport --prune --du
        text: -I -P --charset --filelimit
        operands: lists
      find:
        effect: read
        flags: -o -or -a -and -not -print -print0 -prune -empty -ls -depth -quit -executable -xdev -E
        text:
          - -name -iname -path -ipath -wholename -regex -iregex -regextype -type -maxdepth -mindepth
          - -size -mtime -mmin -ctime -cmin -atime -newermt -perm -user -printf
        lists: -newer
        operands: lists
      fd, fdfind:
        effect: read
        flags: -H -I -a -i -s -g -F -p -u -l --hidden --no-ignore --glob --full-path
        text: -e -t -d -E --extension --type --max-depth --exclude
        operands: pattern lists

      cat, head, tail, tac, nl, rev, cmp, comm, fold, expand, paste: read
      od, hexdump -C: read
      strings: {effect: read, flags: -a, name: -n, except: "@*"}
      md5, md5sum, sha1sum, sha256sum, shasum, cksum: {effect: read, flags: -a -b -q}
      cut: {effect: read, text: -d --delimiter}
      column: {effect: read, flags: -t -x, text: -s}
      # A second operand would be written.
      uniq: {effect: read, flags: -c -d -u -i, operands: reads none}
      xxd: {effect: read, flags: -p -u, name: -l -s -c -g, operands: reads none}
      sort:
        effect: read
        flags: -b -d -f -g -h -n -r -s -u -z -M -V --reverse --unique --numeric-sort
        text: -k -t --key
        writes: -o --output
      diff:
        effect: read
        flags: -u -U -q -b -w -B -i -y -c -s --brief --unified --color --side-by-side
        recursive: -r -N --recursive
        text: -x --exclude
      grep, egrep, fgrep: &grep
        effect: read
        flags:
          - -a -b -c -h -i -l -n -o -q -s -v -w -x -z -0 -E -F -G -H -I -L -P -Z --color --colour
          - --count --ignore-case --line-number --line-buffered --invert-match --only-matching
          - --files-with-matches --files-without-match --extended-regexp --fixed-strings --quiet
          - --word-regexp --no-filename --with-filename --text --binary-files --context
        name: -A -B -C -m --max-count --after-context --before-context
        recursive: -r -R --recursive
        pattern: -e --regexp
        filter: --include
        text: --exclude-dir
        operands: pattern reads
      grep -rl, grep -rln, grep -rli, grep -ril, grep -rlE, grep -rc, grep -Rl:
        {<<: *grep, recursive: []}
      rg:
        effect: read
        flags:
          - -a -c -i -l -n -o -p -q -s -v -w -x -F -H -I -N -P -S -U --count --count-matches --json
          - --files-with-matches --files-without-match --ignore-case --smart-case --line-number
          - --no-heading --heading --fixed-strings --multiline --multiline-dotall --only-matching
          - --word-regexp --invert-match --no-filename --with-filename --pcre2 --stats --vimgrep
        name:
          - -A -B -C -m -M -t -T --type --type-not --context --after-context --before-context
          - --max-count --max-columns --max-depth --color --sort
        recursive: -u --hidden --no-ignore   # otherwise it passes over hidden and ignored files
        pattern: -e --regexp
        filter: -g --glob --iglob
        text: -r --replace
        operands: pattern reads
      rg --files: {effect: read, flags: --hidden, text: -g --glob -t --type, operands: lists}
      sed: {effect: read, flags: &sed -n -E -r --quiet, sed: -e, operands: sed reads}
      sed -i, sed -i '', sed -i.bak, sed -E -i, sed -E -i '':
        {effect: write, flags: *sed, sed: -e, operands: sed writes}
      awk, gawk: {effect: read, flags: [], text: -F -v, operands: awk reads}
      jq:
        effect: read
        flags: -r -c -e -s -n -j -S -R -C -M --raw-output --compact-output --slurp --sort-keys --tab
        operands: jq reads

      # None of these can lose more than Write can.
      mkdir: {effect: write, flags: -p -v --parents}
      rmdir: {effect: write, flags: []}
      touch: {effect: write, flags: -c}
      tee: {effect: write, flags: -a --append}
      cp, mv: {effect: write, flags: -n -v -p -f, operands: files writes}
      chmod +x, chmod u+x, chmod 755, chmod 644: {effect: write, flags: []}

      bash -n, sh -n, zsh -n: {effect: read, flags: [], except: +*}
      shellcheck: {effect: read, flags: [], name: -s -S -f --shell --severity --format, text: -e}

      pgrep: {effect: read, flags: -f -x, operands: text}
      lsof: {effect: read, flags: -i -t -n -P, operands: text, only: ":[0-9]*"}
      docker ps, docker images, docker compose ps: {effect: read, flags: -a -q --all, text: --format --filter}

      # These always ask. They are listed so that what they bring in taints the session.
      curl, wget, http, https, xh, ssh, scp, sftp, rsync, nc, lynx, w3m, gh, glab:
        {effect: ask, external: true, egress: true}
