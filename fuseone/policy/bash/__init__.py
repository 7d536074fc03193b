"""Reading a bash command line: what it runs, and which paths it reads and writes.

`tokens` and `syntax` turn the line into a tree, `lists` reads a pack's command lists, and `uses`
walks the one against the other. Nothing here knows a run or touches a file system.
"""
