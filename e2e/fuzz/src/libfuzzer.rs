use std::{
    cell::Cell,
    env,
    ffi::{CString, c_char, c_int},
    fs,
    path::Path,
    ptr, slice,
};

type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;
type Check<'a> = &'a dyn Fn(&[u8]);

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, words: *mut *mut *mut c_char, f: Callback) -> c_int;
}

thread_local! {
    static CHECK: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

/// `FUZZ_ARGUMENTS` has one on each line. The first is the corpus, or one input to repeat.
pub(crate) fn run(examples: &[&[u8]], check: Check) {
    let arguments = env::var("FUZZ_ARGUMENTS").expect("run this through `make fuzz`");
    let corpus = Path::new(arguments.lines().next().unwrap_or_default());
    for (number, example) in examples.iter().enumerate().filter(|_| corpus.is_dir()) {
        fs::write(corpus.join(format!("example-{number}")), example).expect("a writable corpus");
    }
    let words = ["fuzz"].into_iter().chain(arguments.lines());
    let words = words.map(|word| CString::new(word).expect("no NUL").into_raw());
    let mut words: Vec<_> = words.chain([ptr::null_mut()]).collect();
    let mut count = words.len() as c_int - 1;
    CHECK.set(ptr::from_ref(&check).cast());
    // SAFETY: the words are a C program's argv, and they and `check` outlive the call.
    unsafe { LLVMFuzzerRunDriver(&mut count, &mut words.as_mut_ptr(), try_one) };
}

/// A panic cannot leave this function, so it aborts, which libFuzzer reports.
unsafe extern "C" fn try_one(data: *const u8, length: usize) -> c_int {
    // SAFETY: libFuzzer gives that many bytes, on the thread where `run` has set the check.
    unsafe { (*CHECK.get().cast::<Check>())(slice::from_raw_parts(data, length)) };
    0
}
