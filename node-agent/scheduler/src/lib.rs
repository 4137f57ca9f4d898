//! Decides which call runs where, as a pure state machine.
