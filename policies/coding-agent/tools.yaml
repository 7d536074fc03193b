tools:
  Read:
    effect: read
    paths:
      file_path: &readable
        # The hook says where Claude Code keeps its plans and memory, and this session's outputs.
        roots: [$workspace, $local.notes, $local.outputs]
        except: &secrets
          [.env, .env.*, .env.local, .env.production, "*.env", .envrc, .dev.vars, "*.tfvars",
           "*.tfstate", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", id_rsa, id_ecdsa,
           id_ed25519, .ssh, .aws, .gnupg, .kube, .netrc, .npmrc, .pypirc, .pgpass, .git-credentials,
           .htpasswd, .secrets, credentials.json, secrets.json, secrets.toml, secrets.yml, secrets.yaml]
        unless: &samples [.env.example, .env.sample, .env.template, .env.dist]
  Glob:
    effect: read
    paths:
      pattern: [$workspace, $local.notes, $local.outputs]
      path: &searchable {<<: *readable, optional: true}
  Grep:
    effect: read
    paths: {path: *searchable}
    filters: {glob: *readable}
  LSP: {effect: read, paths: {filePath: *searchable}}

  # An edit may be made, reverted and made again.
  Edit: &edit
    effect: write
    repeat: always
    approval_group: editing
    paths:
      file_path: &writable
        roots: [$workspace, $workspace/.claude/worktrees, $local.notes]
        # Hooks and settings there run commands that the Gate never sees, or switch it off.
        except: [.git, .claude, .mcp.json, *secrets]
        unless: *samples
  MultiEdit: *edit
  Write: *edit
  NotebookEdit: {<<: *edit, paths: {notebook_path: *writable}}
  EnterWorktree:
    <<: *edit
    paths: {path: {<<: *writable, optional: true}}

  Bash:
    effect: destructive   # of a line that is not understood
    repeat: always
    when_tainted: ask
    approval_group: editing
    stall: false   # many commands print nothing, and a stall would take the whole shell away
    deadline: 15m
    shell:
      argument: command
      list: coding   # in the commands_*.yaml files
      reads: *readable
      writes: {<<: *writable, roots: [$workspace, $workspace/.claude/worktrees]}

  WebFetch:
    effect: read
    external: true
    egress: true
    if_vouched:
      targets: {url: url}
  # The query goes to the search provider, where a page's author cannot read it.
  WebSearch: {effect: read, external: true}
  ListMcpResourcesTool: {effect: read, external: true}
  ReadNotifications: {effect: read, external: true, stall: false}
  ReadMcpResourceTool: &resource {effect: read, external: true, egress: true}
  ReadMcpResourceDirTool: *resource

  # These change only the session. The calls that a subagent or a skill makes are gated one by one.
  # Some wait for a subagent or for you, and the hook sends no heartbeats.
  Agent: &session {effect: read, stall: false, deadline: 1h}
  Task: *session
  Skill: *session
  ToolSearch: *session
  AskUserQuestion: *session
  EnterPlanMode: *session
  ExitPlanMode: *session
  TodoWrite: *session
  TaskCreate: *session
  TaskGet: *session
  TaskList: *session
  TaskUpdate: *session
  TaskOutput: *session
  TaskStop: *session
  BashOutput: *session
  KillShell: *session
  CronList: *session
  CronDelete: *session
  StructuredOutput: *session
  ReportFindings: *session
  SubagentHandback: *session
  ScheduleWakeup: *session
  RefreshMcpTools: *session
  WaitForMcpServers: *session
  ListAgents: *session
  ProposeGoal: *session
  ProposeSkills: *session
  Workflow: *session
  PushNotification: *session

  # These run what cannot be listed, publish, or outlast the session: a person answers each time.
  PowerShell: &attended {effect: destructive, repeat: always, when_tainted: ask}
  Monitor: *attended
  Artifact: *attended
  CronCreate: *attended

  # Inside a session it is talk between agents, but it can also reach the user's other sessions.
  SendMessage: {effect: read, egress: true, stall: false}
  ExitWorktree: {effect: write, repeat: always, approval_group: editing}

  # A tool of an MCP server or of a later release asks, and its result counts as outside content.
  "*": {<<: *attended, external: true, stall: false}
