use corelane_fuzz::text;

use super::owner;

#[test]
fn socket_table() {
    let examples = [
        "0: 0100007F:1B9E 0100007F:0001 01 0:0 0:0 0 1000 0 7",
        "0: 0000000000000000FFFF00000100007F:1B9E 00000000:0000 0A 0:0 0:0 0 0 0 7",
    ];
    text(&examples, |row| {
        for other_end in [None, Some(([127, 0, 0, 1], 1).into())] {
            if let Some(user) = owner(row, ([127, 0, 0, 1], 7070).into(), other_end) {
                assert!(row.to_uppercase().contains("1B9E") && row.contains(&user.to_string()));
            }
        }
    });
}
