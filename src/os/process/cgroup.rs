//! The processes of a control group, such as a container or a systemd unit.

use std::fs;
use std::path::{Path, PathBuf};

use super::Error;

const MOUNT: &str = "/sys/fs/cgroup";
const PROCESSES: &str = "cgroup.procs";

#[derive(Clone, Debug)]
pub struct Cgroup {
    directory: PathBuf,
}

impl Cgroup {
    /// Takes its directory, or its name as `/proc/PID/cgroup` and `systemctl status` show it.
    /// With `may_come_later`, it need not exist yet.
    pub fn find(path: &Path, may_come_later: bool) -> Result<Self, Error> {
        let named = Path::new(MOUNT).join(path.strip_prefix("/").unwrap_or(path));
        let is_directory = path.starts_with(MOUNT) || path.join(PROCESSES).exists();
        let directory = if is_directory { path.into() } else { named };
        match fs::read(directory.join(PROCESSES)) {
            Err(cause) if !may_come_later || directory.exists() => {
                Err(Error::NoSuchCgroup { path: directory, cause })
            }
            _ => Ok(Self { directory }),
        }
    }

    pub fn name(&self) -> String {
        self.directory.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn exists(&self) -> bool {
        self.directory.exists()
    }

    /// With those of the groups below it. One that is outside sampcov's PID namespace is 0.
    pub fn processes(&self) -> Vec<i32> {
        let (mut groups, mut pids) = (vec![self.directory.clone()], Vec::new());
        while let Some(group) = groups.pop() {
            let list = fs::read_to_string(group.join(PROCESSES)).unwrap_or_default();
            pids.extend(list.lines().filter_map(|pid| pid.parse::<i32>().ok()));
            let entries = fs::read_dir(group).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            groups.extend(below.map(|entry| entry.path()));
        }
        pids
    }
}
