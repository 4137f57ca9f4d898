//! Puts into words the calls that one waited behind, or was paused for.

use corelane_lab::text::counted;
use corelane_model::{Order, Strategy};
use corelane_proto::{Explanation, Relation, Rivals};

use super::records::strategy;
use crate::units::time;

pub(super) fn other_calls(call: &Explanation, relation: Relation) -> impl Iterator<Item = String> {
    let groups = call.rivals.iter();
    let groups = groups.filter(move |group| group.relation() == relation);
    groups.map(|group| sentence(group, strategy(call)))
}

fn sentence(group: &Rivals, strategy: Option<Strategy>) -> String {
    let whose = match &*group.function {
        _ if group.hidden => "other namespaces",
        "" => "further functions",
        function => function,
    };
    let (were, each, in_all) = match group.calls {
        1 => ("was", "", ""),
        _ => ("were", " each", " in all"),
    };
    let expected = group.expected_micros.map(|it| time(it) + each);

    let did = match (group.relation(), expected) {
        (Relation::AlreadyBegun, _) => "had already begun".to_owned(),
        (Relation::RankedAhead, Some(expected))
            if strategy.is_some_and(|it| it.order() == Order::ExpectedTime) =>
        {
            format!("{were} expected to be shorter ({expected})")
        }
        (Relation::RankedAhead, Some(expected)) => {
            format!("{were} ranked ahead (expected {expected})")
        }
        (Relation::RankedAhead, None) if group.function.is_empty() => {
            format!("{were} ranked ahead")
        }
        (Relation::RankedAhead, None) => format!("{were} ranked ahead for want of an estimate"),
        (Relation::ArrivedEarlier, _) => "had arrived earlier".to_owned(),
        (Relation::Passed, _) => "arrived later but began first".to_owned(),
        (Relation::DuringPauses, _) => "began meanwhile".to_owned(),
        (Relation::SharedCores | Relation::Unspecified, _) => "shared them".to_owned(),
    };
    let calls = counted(group.calls as usize, "call");
    let ran = (!group.hidden).then(|| format!(", and ran {}{in_all}", time(group.run_micros)));
    format!("{calls} of {whose} {did}{}.", ran.unwrap_or_default())
}
