#!/bin/sh
# A wrapper script that runs another command first, and stays alive beside the program.
uname >/dev/null
"$@"
exit $?
