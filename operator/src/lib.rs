//! Reconciles Corelane's resources and streams them to agents.
