@rem The scripts in package.json start with "exec", so that a POSIX shell passes signals on.
@rem cmd.exe has no such command, and runs this file in its place.
@%*
