# Go, Rust, the JVM, .NET, Swift, C, Dart, Elixir, Ruby, PHP and make. Tests and builds run the
# project's own code, and may download the dependencies that its files name.

command_lists:
  coding:
    variables:
      - CGO_ENABLED=* GOOS=* GOARCH=* GOWORK=off RUST_BACKTRACE=* RUST_LOG=* CARGO_TERM_COLOR=*
      - MIX_ENV=test MIX_ENV=dev RAILS_ENV=test RACK_ENV=test APP_ENV=test APP_ENV=testing
    commands:
      go version, cargo --version, rustc --version, java -version, java --version, ruby -v: &alone
        {effect: read, flags: [], operands: none}
      ruby --version, php -v, php --version, dotnet --version, swift --version, elixir --version: *alone
      gcc --version, clang --version, cmake --version, make --version, mix --version: *alone

      make, gmake:
        effect: write
        flags: -j -k -s -B --jobs --silent --keep-going --no-print-directory
        folder: -C
        operands: name
        only: &targets
          - all build compile test tests check lint vet fmt format typecheck verify coverage
          - test[-_]unit test[-_]integration test[-_]all test[-_]race unit[-_]test lint[-_]fix [0-9]
          - fmt[-_]check format[-_]check type[-_]check
      just, task, rake, mage: {effect: write, flags: [], operands: name, only: *targets}

      go: {then: go, folder: -C}
      go build, go test, go vet:
        effect: write
        flags: -v -x -a -race -short -cover -failfast -json -benchmem -trimpath -shuffle -buildvcs
        name: -count -timeout -parallel -p -covermode -benchtime -fuzztime -mod
        text: -run -skip -bench -list -fuzz -tags -coverpkg
        writes: -o -coverprofile -cpuprofile -memprofile
        operands: reads
      go fmt, gofmt, gofumpt, goimports: {effect: write, flags: -l -w -d -s -e}
      go list, go doc: {effect: read, flags: -m -json -deps -all -short -src, text: -f, except: "*@*"}
      go env: {effect: read, flags: [], operands: name, only: GOPATH GOROOT GOOS GOARCH GOMOD* GOVERSION}
      go mod verify, go clean -testcache: {effect: write, flags: [], operands: none}
      go mod tidy: {effect: write, egress: true, flags: -v, operands: none}
      go tool cover: {effect: write, flags: [], reads: -func -html, writes: -o, operands: none}
      golangci-lint run, golangci-lint fmt, staticcheck:
        effect: write
        flags: -v --fix --fast --new
        name: --timeout --new-from-rev --build-tags
        text: -E -D --enable --disable --enable-only

      cargo +nightly, cargo +stable: {then: cargo}
      cargo build, cargo check, cargo test, cargo clippy, cargo doc, cargo bench, cargo nextest run:
        effect: write
        flags:
          - -- -q -v -r --quiet --verbose --release --workspace --all --lib --bins --tests --examples
          - --benches --doc --all-targets --all-features --no-default-features --locked --offline
          - --frozen --no-run --no-fail-fast --no-deps --fix --allow-dirty --allow-staged --nocapture
          - --no-capture --exact --ignored --include-ignored --show-output --list
        name:
          - -p -j --package --exclude --bin --test --example --bench --target --profile --jobs
          - --message-format --color --test-threads
        text: -F -D -W -A --features --skip
        reads: --manifest-path
        operands: reads
        except: "@*"
      cargo fmt, rustfmt: {effect: write, flags: -- --all --check, name: -p --package --edition}
      cargo tree, cargo metadata:
        effect: write
        flags: -d --duplicates --no-deps --workspace
        name: -p -i -e --depth --format-version
        operands: none

      mvn, ./mvnw:
        effect: write
        flags: -q -B -o -e -am --quiet --batch-mode --offline -DskipTests -Dtest -DfailIfNoTests
        lists: -pl
        operands: text
        only: clean compile test test-compile verify package spotless:check spotless:apply
      gradle, ./gradlew:
        effect: write
        flags: -q -i --quiet --info --stacktrace --offline --no-daemon --continue --rerun-tasks --console
        text: --tests -x
        operands: text
        only:
          - clean build assemble check test lint detekt ktlintCheck ktlintFormat spotlessCheck
          - spotlessApply compileJava compileKotlin assembleDebug testDebugUnitTest
          - :*:build :*:check :*:test :*:compileJava :*:compileKotlin :*:compileDebugKotlin
          - :*:assembleDebug :*:testDebugUnitTest
      sbt: {effect: write, flags: [], operands: name, only: compile test scalafmt scalafmtCheck}
      dotnet build, dotnet test, dotnet format:
        effect: write
        flags: --no-restore --no-build --nologo --verify-no-changes
        name: -c -v -f --configuration --verbosity --framework
        text: --filter
        operands: reads
        except: "@* /*:*"   # MSBuild reads these as more options
      swift build, swift test:
        {effect: write, flags: -v --parallel, name: -c --target --product, text: --filter, operands: none}
      swiftlint, swiftformat: {effect: write, flags: --strict --quiet --fix --lint}
      cmake --build: {effect: write, flags: -j --parallel, name: --config, operands: writes none}
      ctest:
        {effect: write, flags: -j -V --output-on-failure, text: -R -E, folder: --test-dir, operands: none}
      clang-format: {effect: write, flags: -i -n --dry-run --Werror, except: "@*"}
      zig build, zig build test: {effect: write, flags: [], name: --summary, operands: none}
      zig fmt, terraform fmt: {effect: write, flags: --check -check -recursive -diff}
      dart analyze, dart test, dart format, flutter analyze, flutter test:
        {effect: write, flags: --coverage --no-pub --set-exit-if-changed, text: --name --plain-name}

      mix compile, mix test, mix format, mix credo, mix dialyzer, mix deps.compile:
        effect: write
        flags: --force --warnings-as-errors --check-formatted --strict --all --trace --failed --stale --cover
        name: --seed --max-failures --format
        text: --only --exclude --include
      bundle exec: {then: "", only: rspec rubocop standardrb rake rails}
      rspec, bin/rspec, rails test, bin/rails test:
        {effect: write, flags: -b -v --fail-fast --only-failures, name: -f --format --seed, text: -e -n}
      rubocop, bin/rubocop, standardrb: {effect: write, flags: -a -A --autocorrect --fix, text: --only}
      ruby -c, php -l: {effect: read, flags: [], operands: reads none}
      phpunit, vendor/bin/phpunit, ./vendor/bin/phpunit, vendor/bin/pest, ./vendor/bin/pest: &phpunit
        {effect: write, flags: --testdox --stop-on-failure --parallel --compact, text: --filter --testsuite}
      php artisan test, composer test: *phpunit
      vendor/bin/phpstan, ./vendor/bin/phpstan, vendor/bin/pint, ./vendor/bin/pint:
        {effect: write, flags: --no-progress --test --dirty, name: --level --memory-limit}
