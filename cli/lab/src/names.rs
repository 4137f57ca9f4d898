use std::ops::Index;

use corelane_model::Reason;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Distinct texts, numbered from 0 in order of appearance, so that a call need hold only numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub struct Names {
    texts: Vec<String>,
    ids: HashMap<String, u32>,
}

impl Names {
    /// The number of `text`, which is added if new.
    pub fn intern(&mut self, text: &str) -> u32 {
        self.find(text).unwrap_or_else(|| {
            let id = self.texts.len() as u32;
            self.texts.push(text.to_owned());
            self.ids.insert(text.to_owned(), id);
            id
        })
    }

    pub fn find(&self, text: &str) -> Option<u32> {
        self.ids.get(text).copied()
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(String::as_str)
    }
}

impl Index<u32> for Names {
    type Output = str;

    fn index(&self, id: u32) -> &str {
        &self.texts[id as usize]
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        names.texts
    }
}

impl TryFrom<Vec<String>> for Names {
    type Error = String;

    fn try_from(texts: Vec<String>) -> Result<Self, String> {
        let mut names = Self::default();
        for (position, text) in texts.iter().enumerate() {
            if names.intern(text) as usize != position {
                return Err(format!("{text:?} is listed twice"));
            }
        }
        Ok(names)
    }
}

/// Reasons, numbered as [`Names`] are. One that this release does not know keeps its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reasons(Names);

impl Reasons {
    /// The number of `reason`, which is added if new.
    pub fn intern(&mut self, reason: &Reason) -> u32 {
        self.0.intern(reason.as_str())
    }

    pub(crate) fn get(&self, id: u32) -> Reason {
        Reason::from(&self.0[id])
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Reason> {
        self.0.iter().map(Reason::from)
    }
}
