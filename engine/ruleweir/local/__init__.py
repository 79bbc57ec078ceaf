"""Running rules with no servers, for `try`, `demo` and the test kit."""
