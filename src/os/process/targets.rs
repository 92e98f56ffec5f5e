//! The processes that the user means: some that exist now, and some that may come later.

use std::path::Path;

use super::cgroup::Cgroup;
use super::{Error, check, find, is_alive, is_pid, masters_named, name};
use crate::text::notice::Notice;

#[derive(Debug, Default)]
pub struct Targets {
    /// The processes to start with. Their descendants are meant too.
    pids: Vec<i32>,
    /// What each target is called, in the user's order.
    names: Vec<String>,
    services: Vec<Service>,
    cgroup: Option<Cgroup>,
    /// Targets that are gone are waited for.
    follows: bool,
}

/// A name that is looked for again whenever its process is gone.
#[derive(Debug)]
struct Service {
    name: String,
    pid: Option<i32>,
}

impl Targets {
    /// Each of `given` is a pid or a name. What is followed need not exist yet.
    pub fn find(given: &[String], cgroup: Option<&Path>, follows: bool) -> Result<Self, Error> {
        let mut targets = Self { follows, ..Self::default() };
        for target in given {
            let pid = match find(target) {
                Ok(pid) if follows && is_pid(target) => return Err(Error::FollowsPid(pid)),
                Err(Error::NoSuchName(_) | Error::Zombie(_)) if follows && !is_pid(target) => None,
                found => Some(found?),
            };
            targets.pids.extend(pid.filter(|pid| !targets.pids.contains(pid)));
            targets.names.push(pid.map_or_else(|| target.clone(), name));
            targets.services.extend(follows.then(|| Service { name: target.clone(), pid }));
        }
        if let Some(path) = cgroup {
            let cgroup = Cgroup::find(path, follows)?;
            let checked = cgroup.processes().into_iter().map(|pid| check_member(pid).map(|()| pid));
            let (members, refusals): (Vec<_>, Vec<_>) = checked.partition(Result::is_ok);
            let mut refusals = refusals.into_iter().filter_map(Result::err);
            if let Some(refusal) = refusals.find(Error::hides_work).filter(|_| members.is_empty()) {
                return Err(refusal);
            }
            targets.pids.extend(members.into_iter().flatten());
            targets.names.push(cgroup.name());
            targets.cgroup = Some(cgroup);
        }
        Ok(targets)
    }

    pub fn pids(&self) -> &[i32] {
        &self.pids
    }

    /// Such as `nginx`, or `nginx+redis-server`.
    pub fn name(&self) -> String {
        let mut names = self.names.clone();
        names.dedup();
        names.join("+")
    }

    /// Whether it is anything but one process with its descendants.
    pub fn is_group(&self) -> bool {
        self.pids.len() > 1 || self.follows || self.cgroup.is_some()
    }

    /// Whether processes may yet come that descend from none that is known.
    pub fn may_grow(&self) -> bool {
        self.follows || self.cgroup.as_ref().is_some_and(Cgroup::exists)
    }

    /// The processes that are meant and not known, or why one of them cannot be sampled.
    pub fn newcomers(&mut self, is_known: impl Fn(i32) -> bool) -> Vec<Result<i32, Notice>> {
        let mut pids = self.cgroup.as_ref().map_or_else(Vec::new, Cgroup::processes);
        for service in self.services.iter_mut().filter(|it| !it.pid.is_some_and(is_alive)) {
            // Workers that outlive their master do not stand for the one that is to come.
            let new = masters_named(&service.name, |pid| !is_known(pid));
            service.pid = new.first().copied();
            pids.extend(new);
        }
        let judge = |pid| match check_member(pid) {
            Ok(()) => Some(Ok(pid)),
            Err(error) => error.hides_work().then(|| Err(left_out(&error))),
        };
        pids.into_iter().filter(|&pid| !is_known(pid)).filter_map(judge).collect()
    }
}

fn check_member(pid: i32) -> Result<(), Error> {
    if pid == 0 { Err(Error::OutsideNamespace) } else { check(pid) }
}

/// It names no pid, so that any number of such processes make one notice.
fn left_out(error: &Error) -> Notice {
    match error {
        Error::NotPermitted(_) => super::access::out_of_reach(),
        Error::Architecture(_) => Notice::new(
            "a process of the target is not sampled, because it is of another architecture",
            error.notice().remedy,
        ),
        _ => error.notice(),
    }
}
