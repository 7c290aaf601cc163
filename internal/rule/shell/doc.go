// Package shell works out, without running anything, which commands a script would run and which
// files they would touch. It follows wrappers, nested shells, pipes, cd and variables.
//
// Every value is a string. What cannot be known stands in it as a marker, and a set of files,
// such as the output of find, stands as a glob.
//
// # What it follows
//
//   - Every branch: &&, pipes, loops, functions, traps, $(...) and script blocks. A variable that is set in several
//     branches has the last of its values.
//   - Wrappers, such as sudo, env, timeout, npx, uv run, parallel and tmux, and any program that is given
//     sh -c SCRIPT or exec -- COMMAND.
//   - Nested shells: bash -c, eval, text piped to sh, a script that the command has just written, ssh, docker exec,
//     pwsh -Command and -EncodedCommand, Invoke-Expression, Start-Process and cmd /c.
//   - The folder and simple values: cd, git -C, variables, arrays, ~, braces, $(pwd), %TEMP% and Join-Path.
//   - Lists of files, from find, ls, git ls-files and Get-ChildItem into -exec, xargs, while read or a pipe.
//   - Commands in other languages, such as os.system, shutil.rmtree, awk's system and the shell escapes of vim,
//     sqlite3 and psql.
//
// What is not Bash is tried as zsh. A PowerShell alias comes as its cmdlet, and a parameter in lower case with two
// dashes, so "ri x -r" is remove-item with x and --recurse. Windows paths come as Git Bash writes them, such as
// /c/Users/me. A command may nest 100 deep, and take the work of 8 MiB of text plus eight times its own length.
package shell
