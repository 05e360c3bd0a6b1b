//! What a process uses, as the kernel counts it.

use std::fs;
use std::thread::{self, sleep};
use std::time::Duration;

use crate::support::Operator;

pub fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).expect("read from /proc");
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}

/// User and system time of all threads.
pub fn cpu_ms(operator: &Operator) -> f64 {
    process_cpu_ms(operator.pid())
}

pub fn process_cpu_ms(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("the process runs");
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e6
}

pub fn resident_mib(operator: &Operator) -> f64 {
    mib(operator, "VmRSS")
}

/// Without the program's own code, which the kernel may drop and read again at any time.
pub fn heap_mib(operator: &Operator) -> f64 {
    mib(operator, "RssAnon")
}

/// Once the allocator has had time to give free pages back.
pub fn settled_heap_mib(operator: &Operator) -> f64 {
    sleep(Duration::from_secs(3));
    heap_mib(operator)
}

pub fn open_files(operator: &Operator) -> f64 {
    fs::read_dir(format!("/proc/{}/fd", operator.pid())).expect("the operator runs").count() as f64
}

/// Counts them every 50 ms while `work` runs.
pub fn most_open_files(operator: &Operator, work: impl FnOnce() + Send) -> f64 {
    thread::scope(|scope| {
        let (work, mut most) = (scope.spawn(work), open_files(operator));
        while !work.is_finished() {
            sleep(Duration::from_millis(50));
            most = most.max(open_files(operator));
        }
        work.join().expect("the work to end");
        most
    })
}

/// The most that has been resident at once, the program's own code included.
pub fn peak_mib(operator: &Operator) -> f64 {
    mib(operator, "VmHWM")
}

fn mib(operator: &Operator, name: &str) -> f64 {
    let field = proc_field(&format!("/proc/{}/status", operator.pid()), name).expect("the operator runs");
    field.trim_end_matches(" kB").parse::<f64>().expect("a number") / 1024.0
}
