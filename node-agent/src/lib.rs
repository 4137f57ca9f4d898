//! Serves function calls on one node.
