"""From logs to the table of curves: `sources` finds them, `formats` opens them, `metrics` picks
their scores, `joining` mends split runs, `naming` tells their arms and seeds, and `reading` puts
that together."""
