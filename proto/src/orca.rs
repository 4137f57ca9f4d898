//! Load reports in gRPC's ORCA format.

pub use self::{data::orca::v3::*, service::orca::v3::*};

/// The trailer or header that holds a report.
pub const HEADER: &str = "endpoint-load-metrics-bin";

// The generated code expects a module for each part of a package's name.
pub mod data {
    pub mod orca {
        pub mod v3 {
            tonic::include_proto!("xds.data.orca.v3");
        }
    }
}

pub mod service {
    pub mod orca {
        pub mod v3 {
            tonic::include_proto!("xds.service.orca.v3");
        }
    }
}
