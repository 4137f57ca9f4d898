use corelane_model::Revision;
use slotmap::KeyData;

use super::*;
use crate::common::call;

fn at(root: call::CallId, depth: u32) -> Lineage {
    Lineage {
        depth,
        ..Lineage::from_outside(root)
    }
}

#[test]
fn a_child_from_a_peer_borrows_only_in_its_own_chain_or_namespace() {
    let (ledger, [ours, theirs, third]) =
        (Ledger::default(), [(); 3].map(|()| call::CallId::new()));
    let send = |key, namespace: &str, mut child: Lineage| {
        let caller = Revision {
            namespace: namespace.to_owned(),
            ..Revision::default()
        };
        let parent = Some(KeyData::from_ffi(key).into());
        (child.parent, child.caller) = (parent, Some(caller.into()));
        ledger.calls.lock().insert(child);
        parent
    };
    let (far, near) = (send(1, "a", at(ours, 1)), send(2, "a", at(ours, 3)));
    let unrelated = send(3, "b", at(theirs, 1));
    assert_eq!(ledger.waiting_parent(&at(ours, 4), "b/f"), near);
    assert_eq!(ledger.waiting_parent(&at(ours, 2), "b/f"), far);
    assert_eq!(ledger.waiting_parent(&at(third, 1), "b/f"), unrelated);
    assert_eq!(ledger.waiting_parent(&at(third, 2), "c/f"), None);
}
