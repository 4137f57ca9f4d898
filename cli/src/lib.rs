//! Runs, calls and measures Corelane functions.
