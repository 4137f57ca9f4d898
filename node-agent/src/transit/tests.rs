use super::*;

#[test]
fn uploads_that_fill_the_budget_cost_no_reply() {
    let transit = Transit::default();
    let mut upload = transit.keep(MIN_LIMIT);
    assert!(!upload.is_excessive());
    upload.add(1);
    assert!(upload.is_excessive());

    let mut reply = transit.charge();
    reply.add(MAX_PAYLOAD_BYTES);
    assert!(!reply.is_excessive());
}
