use http::HeaderMap;

use super::{BODY, FunctionError, TYPE};
use crate::common::error::CallError;

#[test]
fn error_trailers() {
    corelane_fuzz::text(&["Error\0eyJhIjoKMX0=", "\"\0?"], |input| {
        let [kind, body] = corelane_fuzz::fields(input);
        let mut trailers = HeaderMap::new();
        for (name, value) in [(TYPE, kind), (BODY, body)] {
            if let Ok(value) = value.try_into() {
                trailers.insert(name, value);
            }
        }
        match FunctionError::from_trailers(&trailers) {
            Some(error) => assert!(!CallError::from(error).to_string().contains('\n')),
            None => assert!(trailers.get(TYPE).is_none_or(|kind| kind.is_empty())),
        }
    });
}
