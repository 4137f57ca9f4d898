//! Workloads, the simulator and reports.
