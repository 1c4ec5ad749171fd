//! Which processes make a cluster.

use std::time::Duration;

use crate::error::{Error, Result};

/// Of processes, and of workers in each.
const MOST: usize = 1024;
/// Without hosts, process k listens on loopback at this port plus k, as in timely.
const FIRST_PORT: usize = 2101;

pub(super) fn failure(problem: impl ToString) -> Error {
    Error::Cluster { problem: problem.to_string() }
}

/// The processes of one job, and this one's place among them. By default it is alone, with one
/// worker.
///
/// ```no_run
/// use subspaces::cluster::Cluster;
///
/// let cluster = Cluster::new().processes(0, ["node-a:2101", "node-b:2101"]).job("sales");
/// let numbers = cluster.run(|worker| worker.share(&worker.index()))?;
/// assert_eq!(numbers, [[0, 1]]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    pub(super) workers: usize,
    pub(super) process: usize,
    pub(super) hosts: Vec<String>,
    pub(super) job: String,
    pub(super) timeout: Duration,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            workers: 1,
            process: 0,
            hosts: vec![String::new()],
            job: String::new(),
            timeout: Duration::from_secs(20),
        }
    }
}

fn read_hosts(path: &str, count: usize) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(path).map_err(|error| Error::file(path, error))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let host = |(number, line): (usize, &str)| match line.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() && !line.contains(char::is_whitespace) => {
            Ok(line.to_owned())
        }
        _ => Err(Error::file(
            format_args!("{path}, line {number}"),
            format!("expected one host:port with no space, found {line:?}"),
        )),
    };
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let hosts: Vec<String> = lines.take(count).map(host).collect::<Result<_>>()?;
    match hosts.len() {
        found if found < count => {
            Err(Error::file(path, format!("-n is {count}, and there are {found} hosts")))
        }
        _ => Ok(hosts),
    }
}

impl Cluster {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// From timely's flags: `-n` processes, `-p` this one's number, `-w` workers in each, and `-h`
    /// a file with a `host:port` on each line. Without `-h`, the processes meet on loopback.
    ///
    /// # Errors
    /// For any other word, flags that do not go together, or a bad line in the file of hosts.
    pub fn from_flags(flags: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        const FLAGS: [[&str; 2]; 4] =
            [["-n", "--processes"], ["-p", "--process"], ["-w", "--threads"], ["-h", "--hostfile"]];
        let (mut words, mut given) =
            (flags.into_iter().map(|word| word.as_ref().to_owned()), [const { None }; 4]);
        while let Some(word) = words.next() {
            let (flag, value) = match word.starts_with("--") {
                true => word.split_once('='),
                false => word.split_at_checked(2),
            }
            .unwrap_or((&word, ""));
            let Some(place) = FLAGS.iter().position(|names| names.contains(&flag)) else {
                return Err(failure(format!(
                    "{word:?} is none of the cluster's flags: -n, -p, -w and -h"
                )));
            };
            given[place] = Some(if value.is_empty() {
                words.next().unwrap_or_default()
            } else {
                value.to_owned()
            });
        }
        let count = |place: usize, default: usize| {
            let count = given[place].as_ref().map_or(Ok(default), |text| text.parse());
            count.map_err(|_| failure(format!("{} needs a whole number", FLAGS[place][0])))
        };
        let (processes, process, workers) = (count(0, 1)?, count(1, 0)?, count(2, 1)?);
        if given[0].is_none() && (given[1].is_some() || given[3].is_some()) {
            return Err(failure("-p and -h need -n, the number of processes"));
        }
        let hosts = match &given[3] {
            Some(path) => read_hosts(path, processes)?,
            None => (0..processes.min(MOST + 1))
                .map(|k| format!("localhost:{}", FIRST_PORT + k))
                .collect(),
        };
        Ok(Self::new().workers(workers).processes(process, hosts))
    }

    /// The number of workers in each process. Each has a thread.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// This process's number from 0, and the `host:port` of each.
    pub fn processes(self, own: usize, hosts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self {
            process: own,
            hosts: hosts.into_iter().map(|host| host.as_ref().to_owned()).collect(),
            ..self
        }
    }

    /// A name that all processes must have, so that two jobs on the same hosts cannot mix.
    pub fn job(self, name: &str) -> Self {
        Self { job: name.to_owned(), ..self }
    }

    /// How long to wait for the others to start, and for one that is frozen or cut off: 20 seconds
    /// by default, and at least one. Slow work never counts as silence.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.max(Duration::from_secs(1)), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        Err(failure(match (self.workers, self.hosts.len()) {
            (1..=MOST, count @ 1..=MOST) if self.process < count => return Ok(()),
            (1..=MOST, 1..=MOST) => {
                "a process's number counts from 0, so -p must be below -n".to_owned()
            }
            (1..=MOST, _) => format!("the number of processes -n must be from 1 to {MOST}"),
            _ => format!("the number of workers -w must be from 1 to {MOST}"),
        }))
    }
}
