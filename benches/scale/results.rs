//! The output: a line of JSON that describes the machine, then one for each sample.

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};

use crate::Options;
use crate::meter::proc_field;
use crate::population::Shape;
use crate::support::{run, tool};

pub struct Results {
    file: File,
    is_earlier: bool,
}

/// Takes the samples of one client in one setting.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    results: &'a Results,
    client: &'static str,
    shape: Option<Shape>,
    targets: usize,
}

impl Results {
    pub fn create(options: &Options) -> Self {
        let path = &options.output;
        fs::create_dir_all(path.parent().expect("the output is a file")).expect("make the output's folder");
        let results = Self { file: File::create(path).expect("create the output"), is_earlier: false };
        let version = |name| run(tool(name).arg("--version"), "").success().lines().next().map(str::to_owned);
        results.write(&json!({"shrink": options.shrink, "machine": {
            "cpu": proc_field("/proc/cpuinfo", "model name"),
            "cores": std::thread::available_parallelism().expect("count the cores"),
            "memory": proc_field("/proc/meminfo", "MemTotal"),
            "apiserver": version("kube-apiserver"),
            "etcd": version("etcd"),
        }}));
        results
    }

    pub fn of(&self, build: &Options) -> Self {
        Self { file: self.file.try_clone().expect("share the output"), is_earlier: build.is_earlier }
    }

    /// A series without a shape holds for both. `targets` counts whatever the row has many of.
    pub fn series(&self, client: &'static str, shape: Option<Shape>, targets: usize) -> Series<'_> {
        Series { results: self, client, shape, targets }
    }

    fn write(&self, line: &Value) {
        eprintln!("{line}");
        writeln!(&self.file, "{line}").expect("write the output");
    }
}

impl Series<'_> {
    /// The name of a measure ends in its unit.
    pub fn record(&self, measure: &str, value: f64) {
        let Self { results, client, shape, targets } = self;
        let client = if results.is_earlier { format!("earlier {client}") } else { (*client).to_owned() };
        let value = (value * 1e6).round() / 1e6;
        results
            .write(&json!({"measure": measure, "client": client, "shape": shape, "targets": targets, "value": value}));
    }
}
