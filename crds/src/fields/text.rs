//! Strings of a fixed form.

use std::{fmt, ops::Deref, sync::LazyLock};

use regex::Regex;
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{inline_schema, rules};

/// Defines a string of at most `max` characters that matches `form` and not `except`.
macro_rules! text {
    ($name:ident, max: $max:literal, form: $form:expr, $(except: $except:expr,)? hint: $hint:expr $(, in_cluster: $rule:expr)?) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub(crate) struct $name(pub(crate) String);

        impl $name {
            const HINT: &str = concat!($hint, " (at most ", $max, " characters)");

            pub(crate) fn rule(subject: &str) -> (String, &'static str) {
                let tests = [
                    format!("{subject}.matches(r'{}')", $form),
                    $(format!("!{subject}.matches(r'{}')", $except),)?
                ];
                (tests.join(" && "), Self::HINT)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                static FORM: LazyLock<Regex> = LazyLock::new(|| compile($form));
                let text = String::deserialize(from)?;
                let valid = text.chars().count() <= $max && FORM.is_match(&text) $(&& {
                    static EXCEPT: LazyLock<Regex> = LazyLock::new(|| compile($except));
                    !EXCEPT.is_match(&text)
                })?;
                match valid {
                    true => Ok(Self(text)),
                    false => Err(D::Error::custom(format!("{:?} {}", format!("{text:.80}"), Self::HINT))),
                }
            }
        }

        impl JsonSchema for $name {
            inline_schema!(|_| {
                let (rule, hint) = Self::rule("self");
                json_schema!({
                    "type": "string",
                    "maxLength": $max,
                    "x-kubernetes-validations": rules(&[(&rule, hint) $(, $rule)?]),
                })
            });
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns in this file are valid")
}

text! {
    Label,
    max: 63,
    form: "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
    hint: "must be lower-case letters, digits and inner hyphens"
}

text! {
    Name,
    max: 253,
    form: r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
    hint: "must be lower-case letters, digits, and inner hyphens and dots"
}

text! {
    Key,
    max: 253,
    form: "^[-._a-zA-Z0-9]+$",
    except: r"^\.($|\.)",
    hint: "must be letters, digits, hyphens, underscores and dots, and not start with two dots"
}

text! {
    FileName,
    max: 253,
    form: r"^[^/\x00]+$",
    except: r"^\.\.?$",
    hint: "must be a file name without a slash"
}

text! {
    EnvName,
    max: 253,
    form: "^[ -<>-~]+$",
    except: "^PORT$",
    hint: "must be printable ASCII without =, and not PORT, which Corelane sets"
}

text! {
    MountPath,
    max: 255,
    form: r"^(/[^/\x00]+)+$",
    except: r"/\.\.?(/|$)|^/(proc|sys|dev)(/|$)|^/tmp$",
    hint: "must be an absolute path such as /etc/app, with no . or .. and no slash at the end, \
           that is not /tmp and is outside /proc, /sys and /dev"
}

text! {
    UrlPath,
    max: 1024,
    form: "^/[-a-zA-Z0-9._~!$&()*+,;=:@%/?]*$",
    hint: "must be a percent-encoded path such as /ready"
}

text! {
    LabelKey,
    max: 317,
    form: "^([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?/)?[a-zA-Z0-9]([-._a-zA-Z0-9]{0,61}[a-zA-Z0-9])?$",
    hint: "must be a label key such as example.com/pool"
}

text! {
    LabelValue,
    max: 63,
    form: "^([a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?)?$",
    hint: "must be letters, digits, and inner hyphens, underscores and dots"
}

text! {
    Image,
    max: 1024,
    form: concat!(
        "^oci:.+$|",
        "^([a-zA-Z0-9]([-.a-zA-Z0-9]*[a-zA-Z0-9])?(:[0-9]+)?/)?",
        r"[a-z0-9]+((\.|/|_|__|-+)[a-z0-9]+)*",
        "(:[a-zA-Z0-9_][-.a-zA-Z0-9_]{0,127})?",
        "(@sha256:[a-f0-9]{64})?$",
    ),
    hint: "must be an image such as registry.example.com/app:1.4, with its path in lower case",
    in_cluster: ("!self.startsWith('oci:')", "oci:PATH works only in corelane serve: push the image to a registry")
}

text! {
    Registry,
    max: 255,
    form: concat!(
        r"^\*$|",
        r"^(\*\.)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?(:[0-9]+)?(/[a-z0-9][-._a-z0-9]*)*$",
    ),
    hint: "must be *, or a registry such as ghcr.io/acme or *.example.com:5000, \
           in lower case and without https://"
}

text! {
    RuntimeName,
    max: 253,
    form: r"^[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+$",
    hint: "must be containerd's name for a runtime, such as io.containerd.runsc.v1"
}

text! {
    HostPath,
    max: 255,
    form: "^(/[-+._a-zA-Z0-9]+)+$",
    hint: "must be an absolute path such as /usr/bin/crun"
}

text! {
    Audience,
    max: 512,
    form: "^[!-~]+$",
    hint: "must be printable ASCII without spaces, such as sts.amazonaws.com"
}
