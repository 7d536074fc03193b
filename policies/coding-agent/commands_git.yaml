# Git and GitHub. Git accepts any unambiguous start of an option, so options are listed in full
# and all others ask.

command_lists:
  coding:
    variables: GIT_PAGER=cat GIT_PAGER= GH_PAGER=cat GH_PAGER= GIT_EDITOR=true GIT_TERMINAL_PROMPT=0
    commands:
      git: {then: git, flags: --no-pager -P --no-optional-locks, folder: -C}
      git --version, git version, gh --version, git stash list, git worktree list: &alone
        {effect: read, flags: --oneline --porcelain, operands: none}

      git status:
        effect: read
        flags: -s -b -u -uno -uall -z --short --branch --porcelain --untracked-files --ignored
        operands: lists
      git log, git show, git diff, git shortlog, git rev-list, git diff-tree, git range-diff: &history
        effect: read
        flags:
          - -0 -p -u -s -w -b -r -m -c -e -i -z -E -M -C -R -U -W -n --patch --no-patch --stat --raw
          - --shortstat --numstat --dirstat --summary --compact-summary --name-only --name-status
          - --cached --staged --check --quiet --exit-code --unified --word-diff --color --no-color
          - --color-words --color-moved --diff-filter --find-renames --no-renames --no-ext-diff
          - --ignore-all-space --ignore-space-change --ignore-blank-lines --function-context
          - --oneline --graph --all --decorate --no-decorate --abbrev-commit --abbrev --reverse
          - --follow --merges --no-merges --first-parent --ancestry-path --left-right --cherry-pick
          - --count --max-count --skip --branches --tags --remotes --not --topo-order --date-order
          - --no-walk --source --parents --merge-base --no-commit-id --relative --full-history
          - --pretty --simplify-by-decoration --all-match --invert-grep --submodule --no-prefix
        text: -S -G --format --date --since --until --after --before --author --committer --grep
        reads: -L
        except: ":(*"   # such a pathspec can spell a name in other ways
      git stash show, git reflog show: *history
      git reflog: {effect: read, flags: -0 -n --oneline --all --date, only: "HEAD [0-9]*"}
      git blame: {effect: read, flags: -w -s -e -l -M -C --porcelain --line-porcelain --date, text: -L}
      git grep:
        effect: read
        flags: -c -h -i -l -n -o -v -w -E -F -I -P --cached --name-only --count --line-number
        name: -A -B -C
        pattern: -e
        operands: pattern reads
        except: ":(*"
      git cat-file: {effect: read, flags: -p -t -s -e}
      git ls-files, git ls-tree, git check-ignore:
        effect: read
        flags:
          - -c -d -i -l -m -o -q -r -s -t -u -v -z --cached --deleted --modified --others --ignored
          - --stage --unmerged --exclude-standard --error-unmatch --name-only --full-name --no-index
        operands: lists
      git rev-parse, git merge-base, git describe, git cherry, git show-ref, git name-rev:
        effect: read
        flags:
          - -q -v --abbrev-ref --short --verify --quiet --show-toplevel --show-prefix --git-dir
          - --git-common-dir --is-inside-work-tree --symbolic-full-name --is-ancestor --fork-point
          - --tags --heads --always --abbrev --dirty --long --exact-match --name-only
      git for-each-ref: {effect: read, flags: --count, text: --format --sort}
      git count-objects: {effect: read, flags: -v -H, operands: none}
      git branch, git tag: &refs
        effect: read
        flags: -r -v --all --remotes --verbose --show-current --no-color --merged --no-merged
        text: --sort --format --contains --points-at
        operands: none
      git branch -a: *refs
      git branch --list, git branch -a --list, git branch -r --list, git tag -l, git tag --list:
        {<<: *refs, operands: pattern}
      git branch --merged, git branch --no-merged: {<<: *refs, operands: name none}
      git remote: {effect: read, flags: -v --verbose, operands: none}
      git remote get-url, git symbolic-ref: {effect: read, flags: --short -q, operands: name none}
      git submodule status: *alone
      git config, git config --get:
        effect: read
        flags: []
        operands: name none
        only: user.name user.email core.hooksPath init.defaultBranch remote.*.url branch.*.*

      git add:
        effect: write
        flags: -A -u -v -n -N --all --update --verbose --dry-run --intent-to-add
        operands: reads
        except: ":(*"
      # Named files only: a folder would add its ignored secrets, for `git diff --cached` to show.
      git add -f, git add --force: {effect: write, flags: [], operands: files}
      git commit:
        effect: write
        flags: -a -q -s -v --all --quiet --signoff --amend --no-edit --allow-empty
        text: -m --message --author --trailer --fixup
        reads: -F --file
        operands: reads
      git mv: {effect: write, flags: -v}
      git rm --cached, git rm -r --cached: {effect: write, flags: -r -q, operands: lists}
      git reset, git reset --soft, git restore --staged: {effect: write, flags: -q, operands: lists}
      # Named files only: a folder would take all the work in it.
      git restore, git checkout --, git checkout HEAD --, git checkout --ours, git checkout --theirs:
        {effect: write, flags: [], operands: files}
      # `git checkout NAME` discards work if NAME is a folder, so only usual branch names are listed.
      git checkout:
        effect: write
        flags: -q
        operands: name none
        only:
          - main master trunk develop staging origin/* claude/* release/* feat/* feature/* fix/*
          - bugfix/* hotfix/* chore/* refactor/* feat-* feature-* fix-*
      git checkout -b, git switch, git switch -c: {effect: write, flags: -q --track, operands: name}
      git branch -m: {effect: write, flags: [], operands: name}
      git stash: {effect: write, flags: -u -q --include-untracked, text: -m, operands: none}
      git stash push: {effect: write, flags: -u -q -k --include-untracked --keep-index, text: -m}
      git stash pop, git stash apply: {effect: write, flags: -q --index}
      git merge, git rebase, git cherry-pick, git revert:
        effect: write
        flags: -q --continue --abort --no-edit --no-commit --ff-only --no-ff --squash --autostash --onto
        operands: reads

      # What these fetch was written by others. A remote goes by its name, never by a URL.
      git fetch, git ls-remote, git remote show: &remote
        effect: read
        external: true
        egress: true
        flags: -q -v -p --all --prune --tags --heads --quiet --depth --unshallow --dry-run
        operands: name
      git pull: {<<: *remote, effect: write, flags: -q -r --rebase --no-rebase --ff-only --no-edit}
      git clone, git submodule update: {effect: ask, external: true, egress: true}
      git push: {effect: ask, egress: true}

      gh pr view, gh pr list, gh pr diff, gh pr checks, gh pr status: &github
        <<: *remote
        flags:
          - -c --comments --patch --name-only --watch --required --fail-fast --log --log-failed
          - --exit-status --verbose --draft --all --color --files
        name:
          - -R -L -s -b -B -H -i -j --repo --limit --state --branch --base --head --interval --job
          - --status --event --commit --attempt
        text: -S -l --json --search --label --author --assignee --workflow --milestone --user --sort
        jq: -q --jq
      gh pr view https://github.com/*, gh pr diff https://github.com/*: *github
      gh issue view https://github.com/*, gh issue view, gh issue list, gh issue status: *github
      gh run view, gh run list, gh run watch, gh workflow list, gh workflow view: *github
      gh repo view, gh release view, gh release list, gh label list, gh gist view: *github
      gh search issues, gh search prs, gh search repos, gh search code: {<<: *github, operands: text}
      gh pr checkout: {<<: *remote, effect: write, flags: [], name: -R --repo}
      gh auth status: {effect: read, egress: true, flags: [], operands: none}
      # With no field and no method, it is a GET.
      gh api:
        <<: *remote
        flags: --paginate --slurp
        jq: -q --jq
        operands: text none
        only: repos/* /repos/*
        except: "*://* *..* *%* */contents/* */secrets* */variables* */keys* */hooks*"
      # They send, and bring nothing back that a stranger wrote.
      gh pr create, gh pr edit, gh pr merge, gh pr comment, gh pr ready, gh pr close, gh pr review:
        &sends {effect: ask, egress: true}
      gh issue create, gh issue edit, gh issue comment, gh issue close, gh run rerun: *sends

      # Beads keeps issues in the repository. `bd sync` pushes, so it asks.
      bd show, bd list, bd ready, bd blocked, bd stats, bd search, bd dep tree: &issues
        effect: read
        flags: --json --all --status --type --priority --limit --assignee --parent --label
        operands: text
      bd create, bd update, bd close, bd dep add:
        <<: *issues
        effect: write
        text: -d -r -t -p --title --description --reason --notes --design --acceptance
