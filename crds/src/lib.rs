//! The Function and FunctionPolicy resources.
