use std::{env, error::Error, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Apart, so that reflection on the agents' port does not list them. They come first, since
    // this also writes a part of corelane.v1, which the next step replaces.
    tonic_prost_build::configure()
        .bytes(".corelane.mesh.v1")
        .extern_path(".corelane.v1", "crate")
        .compile_protos(
            &[
                "corelane/control/v1/control.proto",
                "corelane/mesh/v1/mesh.proto",
            ],
            &["."],
        )?;
    tonic_prost_build::configure()
        .bytes(".corelane.v1")
        .file_descriptor_set_path(out.join("descriptors.bin"))
        .compile_protos(
            &[
                "corelane/v1/invoker.proto",
                "corelane/v1/admin.proto",
                "corelane/v1/logs.proto",
                "corelane/v1/exec.proto",
                "xds/service/orca/v3/orca.proto",
            ],
            &["."],
        )?;
    Ok(())
}
