//! What the routes do to the machine.

use std::{
    hint::black_box,
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream, ToSocketAddrs, UdpSocket},
    process,
    sync::{
        Once,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    time::ClockId,
    unistd::{ForkResult, Pid, fork},
};

const THIS_THREAD: Pid = Pid::from_raw(0);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn cpus() -> nix::Result<Vec<usize>> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    let all = 0..CpuSet::count();
    Ok(all.filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect())
}

pub(crate) fn widen() -> nix::Result<()> {
    let mut all = CpuSet::new();
    (0..CpuSet::count()).try_for_each(|cpu| all.set(cpu))?;
    sched_setaffinity(THIS_THREAD, &all)
}

/// Counts CPU time, so it takes longer on a core that it has to share.
pub(crate) fn spin(amount: Duration) -> nix::Result<()> {
    let end = cpu_time()? + amount;
    while cpu_time()? < end {
        (0..1000).for_each(|step| _ = black_box(step));
    }
    Ok(())
}

/// The CPU time of a thread that spins from the first call on.
pub(crate) fn background_millis() -> u64 {
    static STARTED: Once = Once::new();
    static MILLIS: AtomicU64 = AtomicU64::new(0);
    STARTED.call_once(|| {
        thread::spawn(|| {
            while spin(Duration::from_millis(1)).is_ok() {
                MILLIS.fetch_add(1, Ordering::Relaxed);
            }
        });
    });
    MILLIS.load(Ordering::Relaxed)
}

pub(crate) fn allocate(bytes: usize) {
    // Zeroed pages would stay unmapped.
    black_box(vec![1_u8; bytes].leak());
}

/// Returns once no process can be added. Those that it made keep trying.
pub(crate) fn fork_bomb() -> nix::Result<()> {
    loop {
        // SAFETY: a child only forks and sleeps, which is safe after a fork among threads.
        if let ForkResult::Child = unsafe { fork() }? {
            loop {
                // SAFETY: as above.
                if unsafe { fork() }.is_err() {
                    thread::sleep(Duration::from_secs(1));
                }
            }
        }
    }
}

/// Tries to connect, over and over, for as long as the sandbox lives.
pub(crate) fn knock(address: SocketAddr) -> ! {
    loop {
        let _ = TcpStream::connect(address);
    }
}

pub(crate) fn crash(message: &str, code: i32) -> ! {
    eprintln!("{message}");
    process::exit(code)
}

pub(crate) fn fetch(address: &str, path: &str) -> io::Result<String> {
    let resolved = address.to_socket_addrs()?.next();
    let resolved = resolved.ok_or_else(|| io::Error::other("the name has no address"))?;
    let mut stream = TcpStream::connect_timeout(&resolved, FETCH_TIMEOUT)?;
    stream.set_read_timeout(Some(FETCH_TIMEOUT))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut response = Vec::new();
    stream.read_to_end(&mut response)?;
    Ok(String::from_utf8_lossy(&response).into_owned())
}

/// Leaves a trace of a call that outlives both the sandbox and the agent.
pub(crate) fn tell(witness: &str, mark: &str) -> io::Result<usize> {
    UdpSocket::bind("0.0.0.0:0")?.send_to(mark.as_bytes(), witness)
}

fn cpu_time() -> nix::Result<Duration> {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from)
}
