"""The examples of Berger's Allen T. Craig Lectures (2004)."""
