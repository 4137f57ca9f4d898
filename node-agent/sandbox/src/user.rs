//! Who a function runs as.

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct User {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
}

impl User {
    pub(crate) const ROOT: Self = Self::new(0, 0);
    /// Stands in for root.
    pub(crate) const NOBODY: Self = Self::new(65534, 65534);

    const fn new(uid: u32, gid: u32) -> Self {
        let groups = Vec::new();
        Self { uid, gid, groups }
    }

    /// Reads an image's `USER`, if that can be done without its files.
    pub(crate) fn without_lookup(wanted: &str) -> Option<Self> {
        match wanted.split_once(':').unwrap_or((wanted, "")) {
            ("" | "root" | "0", _) => Some(Self::ROOT),
            (user, group) => Some(Self::new(id(user)?, id(group)?).normalised()),
        }
    }

    /// Reads an image's `USER`, given its `/etc/passwd` and `/etc/group`.
    pub(crate) fn look_up(wanted: &str, passwd: &str, groups: &str) -> Result<Self> {
        let (user, group) = wanted.split_once(':').unwrap_or((wanted, ""));
        let unknown = |name, file| {
            Error::Invalid(format!(
                "the image's USER names {name:?}, which is not in its {file}"
            ))
        };
        let account = records(passwd).find(|r| r.name == user || Some(r.id) == id(user));
        let uid = account.as_ref().map(|account| account.id).or(id(user));
        let uid = uid.ok_or_else(|| unknown(user, "/etc/passwd"))?;
        if !group.is_empty() {
            let gid = id(group).or_else(|| Some(records(groups).find(|r| r.name == group)?.id));
            let gid = gid.ok_or_else(|| unknown(group, "/etc/group"))?;
            return Ok(Self::new(uid, gid).normalised());
        }
        // As in a Pod, a user with no account is in group 0.
        let mut found = Self::new(uid, 0);
        if let Some(account) = account {
            found.gid = id(account.fourth).unwrap_or(Self::NOBODY.gid);
            found.groups = records(groups)
                .filter(|group| group.fourth.split(',').any(|name| name == account.name))
                .map(|group| group.id)
                .collect();
        }
        Ok(found.normalised())
    }

    /// Who it really runs as.
    pub(crate) fn confined(&self, allow_root: bool) -> &Self {
        static NOBODY: User = User::NOBODY;
        if self.uid == 0 && !allow_root {
            &NOBODY
        } else {
            self
        }
    }

    fn normalised(self) -> Self {
        if self.uid == 0 { Self::ROOT } else { self }
    }
}

/// Larger numbers can wrap around to root, or mean "leave unchanged".
fn id(text: &str) -> Option<u32> {
    text.parse::<i32>().ok()?.try_into().ok()
}

/// A line of either file. The fourth field is a user's group, or a group's members.
struct Record<'a> {
    name: &'a str,
    id: u32,
    fourth: &'a str,
}

fn records(file: &str) -> impl Iterator<Item = Record<'_>> {
    file.lines().filter_map(|line| {
        let mut fields = line.trim().split(':');
        Some(Record {
            name: fields.next()?,
            id: id(fields.nth(1)?)?,
            fourth: fields.next().unwrap_or_default(),
        })
    })
}

#[cfg(test)]
mod tests;
