use proptest::{collection::vec, option, prelude::*};
use serde_json::{Value, json};

use super::*;
use crate::testing::{spec, strings};

fn image(config: Value) -> ImageConfig {
    serde_json::from_value(json!({"config": config, "rootfs": {"diff_ids": []}})).unwrap()
}

#[test]
fn commands_combine_as_in_a_pod() {
    let image = image(json!({"Entrypoint": ["entry"], "Cmd": ["cmd"]}));
    let line = |command, args| {
        let (command, args) = (strings(command), strings(args));
        let spec = Spec {
            command,
            args,
            ..spec()
        };
        image.command_line(&spec).unwrap()
    };
    assert_eq!(line(&[], &[]), ["entry", "cmd"]);
    assert_eq!(line(&[], &["arg"]), ["entry", "arg"]);
    assert_eq!(line(&["own"], &[]), ["own"]);
    assert_eq!(line(&["own"], &["arg"]), ["own", "arg"]);
}

#[test]
fn an_image_with_nothing_to_run_says_so() {
    for config in [json!(null), json!({"Entrypoint": null, "Cmd": []})] {
        let error = image(config).command_line(&spec()).unwrap_err();
        assert!(error.to_string().contains("needs a `command`"));
    }
}

#[test]
fn the_function_overrides_the_image_s_variables() {
    let image = image(json!({"Env": ["A=image", "B=x=y", "BARE"]}));
    let mut spec = spec();
    spec.env.insert("A".into(), "own".into());
    let expected = [("A", "own"), ("B", "x=y"), ("PATH", DEFAULT_PATH)];
    assert_eq!(image.environment(&spec), expected.into());
}

#[test]
fn a_chain_id_hashes_the_one_below_with_the_layer() {
    let mut image = ImageConfig::default();
    image.rootfs.diff_ids = strings(&["a", "b"]);
    let of_a_space_b = "sha256:c8687a08aa5d6ed2044328fa6a697ab8e96dc34291e8c2034ae8c38e6fcc6d65";
    assert_eq!(image.chain_ids(), ["a", of_a_space_b]);
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn any_configuration_gives_a_usable_process(
        env in option::of(vec("(PATH|[AB=]{0,3})(=.{0,3})?", 0..5)),
        cmd in option::of(vec(".{0,3}", 0..3)),
        dir in option::of("[/.a]{0,5}"),
    ) {
        let (image, spec) = (image(json!({"Env": env, "Cmd": cmd, "WorkingDir": dir})), spec());
        let env = image.environment(&spec);
        prop_assert!(env.contains_key("PATH"));
        prop_assert!(env.keys().all(|name| !name.is_empty() && !name.contains('=')));
        prop_assert!(image.working_dir().starts_with('/'));
        prop_assert_eq!(image.command_line(&spec).ok(), cmd.filter(|cmd| !cmd.is_empty()));
    }
}
