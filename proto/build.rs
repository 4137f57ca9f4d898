use std::{env, error::Error, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    tonic_prost_build::configure()
        .bytes(".corelane.v1")
        .file_descriptor_set_path(out.join("descriptors.bin"))
        .compile_protos(
            &[
                "corelane/v1/invoker.proto",
                "corelane/v1/admin.proto",
                "xds/service/orca/v3/orca.proto",
            ],
            &["."],
        )?;
    // Apart, so that reflection on the agents' port does not list them.
    tonic_prost_build::configure()
        .bytes(".corelane.mesh.v1")
        .compile_protos(
            &[
                "corelane/control/v1/control.proto",
                "corelane/mesh/v1/mesh.proto",
            ],
            &["."],
        )?;
    Ok(())
}
