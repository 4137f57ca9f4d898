use std::{
    pin::pin,
    task::{Context, Waker},
};

use super::*;

#[test]
fn a_refusal_names_its_limit_and_holds_nothing() {
    let limiter = KeyedLimiter::with_total(1, 2);
    let first = limiter.try_acquire("a").unwrap();
    assert_eq!(limiter.try_acquire("a").unwrap_err(), Exhausted::Key);
    let _second = limiter.try_acquire("b").unwrap();
    assert_eq!(limiter.try_acquire("c").unwrap_err(), Exhausted::Total);
    drop(first);
    assert!(limiter.try_acquire("c").is_ok());
}

#[test]
fn one_that_waits_for_its_key_holds_up_no_other() {
    let limiter = KeyedLimiter::with_total(1, 2);
    let mut context = Context::from_waker(Waker::noop());
    let first = limiter.try_acquire("a").unwrap();
    let mut waiting = pin!(limiter.acquire("a"));
    assert!(waiting.as_mut().poll(&mut context).is_pending());
    assert!(limiter.try_acquire("b").is_ok());
    drop(first);
    assert!(waiting.poll(&mut context).is_ready());
}
