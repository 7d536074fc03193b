# JavaScript and TypeScript, and the scripts of any task runner. Tests and builds run the
# project's own code. Installing, publishing and starting servers are not listed, so they ask.

command_lists:
  coding:
    variables: NODE_ENV=test NODE_ENV=development NODE_OPTIONS=--max-old-space-size=* NODE_NO_WARNINGS=1
    commands:
      node --version, node -v, npm --version, npm -v, pnpm --version, pnpm -v: &alone
        {effect: read, flags: [], operands: none}
      yarn --version, yarn -v, bun --version, bun -v, deno --version: *alone
      npm ls, npm list, npm explain, pnpm ls, pnpm list, pnpm why, yarn why, bun pm ls:
        {effect: read, flags: -r --all --json --depth, operands: name}
      npm view, npm info, npm outdated, npm audit, pnpm view, pnpm outdated, pnpm audit:
        {effect: read, external: true, egress: true, flags: --json, operands: name, except: fix}

      # Every runner's scripts are looked up under `npm run`, so one entry serves them all.
      npm:
        then: npm
        flags: &quiet -s --silent --if-present --workspaces
        lists: -w --workspace
        folder: --prefix
      npm run, npm run-script:
        {then: npm run, flags: *quiet, lists: -w --workspace, folder: --prefix}
      pnpm, pnpm run, yarn, yarn run, yarn workspaces run, bun, bun run:
        then: npm run
        flags: -r -s --recursive --silent --if-present --parallel --stream --bun
        lists: -F --filter
        folder: -C --dir --cwd
      yarn workspace: {then: yarn, operands: name}
      mise run, deno task, composer run, composer run-script, poe, hatch run, pdm run:
        {then: npm run}
      npm test, npm t: &script
        effect: write
        flags:
          - -- -s -u -v -x -q -i -b --run --silent --verbose --quiet --bail --ci --coverage --no-coverage
          - --watch --watchAll --no-watch --runInBand --passWithNoTests --forceExit --no-cache
          - --detectOpenHandles --updateSnapshot --update --changed --onlyChanged --findRelatedTests
          - --listTests --noEmit --fix --check --write --no-color --color --force --continue --cache
          - --if-present --workspaces --pretty --list --typecheck --isolate --only-failures --stdin
        name:
          - --timeout --testTimeout --test-timeout --maxWorkers --workers --max-warnings --retries
          - --reporter --project --selectProjects --concurrency --pool --shard --output-logs
        text: -t -g -k -run --grep --testNamePattern --test-name-pattern --testPathPattern --testPathPatterns
        lists: --filter -w --workspace
        operands: writes   # a script may be a formatter
        except: ":::"      # after which mise runs a second task
      npm run test, npm run test[:_-]*, npm run tests, npm run coverage, npm run e2e: *script
      npm run build, npm run build[:_-]*, npm run compile, npm run verify, npm run validate: *script
      npm run lint, npm run lint[:_-]*, npm run check, npm run check[:_-]*, npm run fix: *script
      npm run typecheck, npm run typecheck:*, npm run type-check, npm run types, npm run tsc: *script
      npm run format, npm run format[:_-]*, npm run fmt, npm run fmt[:_-]*: *script
      npm run *deploy*, npm run *publish*, npm run *release*, npm run *push*, npm run *upload*: ask
      npm run *prod*, npm run *live*, npm run *install*, npm run *docker*, npm run *reset*: ask

      # npx downloads what is not installed, so it runs only these.
      npx, bunx, bun x, pnpm exec, yarn exec:
        then: ""
        flags: --no-install --no
        only:
          - tsc tsgo vue-tsc svelte-check vitest jest mocha playwright eslint oxlint stylelint biome
          - prettier markdownlint markdownlint-cli2 knip turbo nx vite next astro tsup pyright
      node_modules/.bin/tsc, ./node_modules/.bin/tsc, pnpm tsc, yarn tsc, bun tsc, bun run tsc: {then: tsc}
      node_modules/.bin/vitest, ./node_modules/.bin/vitest, pnpm vitest, yarn vitest: {then: vitest}
      node_modules/.bin/jest, ./node_modules/.bin/jest, pnpm jest, yarn jest: {then: jest}
      node_modules/.bin/eslint, ./node_modules/.bin/eslint, pnpm eslint, yarn eslint: {then: eslint}
      pnpm prettier, yarn prettier: {then: prettier}
      pnpm biome, yarn biome, bun biome: {then: biome}
      pnpm turbo, yarn turbo, bun turbo: {then: turbo}
      pnpm playwright, yarn playwright: {then: playwright}

      tsc, tsgo, vue-tsc:
        effect: write
        flags: -b -v --build --noEmit --pretty --skipLibCheck --strict --incremental --listFiles --version
        name: --target --module --moduleResolution --jsx
        reads: -p --project
        writes: --outDir
        except: "@*"   # a file of more arguments
        operands: reads
      vitest, jest, mocha, playwright test, bun test, node --test:
        {<<: *script, reads: -c --config, operands: reads}
      vitest init: ask
      deno test, deno check, deno lint, deno fmt: {effect: write, flags: --check -q, text: --filter, except: "*:*"}
      node --check, node -c: {effect: read, flags: [], operands: reads none}
      eslint, oxlint, stylelint, markdownlint, markdownlint-cli2, knip, svelte-check:
        effect: write
        flags: --fix --quiet --cache --no-color --no-warn-ignored --no-error-on-unmatched-pattern
        name: -f --format --max-warnings
        text: --ext
        reads: -c --config --tsconfig
      prettier: {effect: write, flags: -c -w -l -u --check --write --list-different, name: --log-level}
      biome check, biome lint, biome format, biome ci:
        {effect: write, flags: --write --fix --unsafe --apply, name: --max-diagnostics --reporter}
      turbo, turbo run:
        <<: *script
        operands: name
        only: test test:unit build lint typecheck type-check check check-types format
      nx test, nx lint, nx build, nx typecheck: {effect: write, flags: --skip-nx-cache, operands: name}
      vite build, next build, next lint, astro build, astro check, tsup:
        {effect: write, flags: [], lists: --root, operands: none}
