"""Tasks, the curriculum, what a syllabus is, and the options and versions that all rules share."""
