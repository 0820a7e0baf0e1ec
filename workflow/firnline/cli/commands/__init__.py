"""Each subcommand of `firnline` is a module with HELP, configure() and run()."""
