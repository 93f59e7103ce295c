"""Built-in problems and learners, and the Student that joins them."""
