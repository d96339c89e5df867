"""Class-conditional flow matching for tables with continuous and categorical columns."""
