"""What makes a study's runs: a built-in problem, a user's Student, or a command."""
