use std::net::IpAddr;

use ipnet::IpNet;
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{inline_schema, rules};

const HINT: &str = "must be an address such as 10.1.2.3, \
                    or a range such as 10.1.0.0/16 whose host bits are zero";

/// One IP address, or a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Address(pub(crate) IpNet);

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let (host, prefix) = text.split_once('/').unzip();
        // Unlike IpNet's parser, this one refuses leading zeros, which some tools read as octal.
        let host: IpAddr = host.unwrap_or(text).parse().ok()?;
        let range = match prefix {
            Some(digits) => {
                let length = digits
                    .parse()
                    .ok()
                    .filter(|n: &u8| n.to_string() == digits)?;
                IpNet::new(host, length).ok()?
            }
            None => host.into(),
        };
        (range == range.trunc() && host == host.to_canonical()).then_some(Self(range))
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        let invalid = || D::Error::custom(format!("{:?} {HINT}", format!("{text:.80}")));
        Self::parse(&text).ok_or_else(invalid)
    }
}

impl JsonSchema for Address {
    inline_schema!(|_| {
        let rule = "isIP(self) || isCIDR(self) && cidr(self) == cidr(self).masked()";
        json_schema!({
            "type": "string",
            "maxLength": 64,
            "x-kubernetes-validations": rules(&[(rule, HINT)]),
        })
    });
}
