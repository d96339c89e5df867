"""Tables that the driver never holds: their sample, their final test and their outputs."""
