"""From logs to the table of curves: `sources` finds them, `formats` opens them, `naming` tells
their arms and seeds, `metrics` picks their scores, and `reading` puts that together."""
