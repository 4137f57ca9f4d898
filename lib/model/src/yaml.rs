//! Reads YAML and JSON files into untyped documents, as kubectl does.

use std::{
    collections::HashSet,
    fmt::Display,
    fs::{self, File},
    io::{self, Read},
    path::{self, Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use serde_saphyr::Error as YamlError;

use crate::{format_bytes, text::excerpt};

const MAX_FILE_SIZE: u64 = 16 << 20;
const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct Error {
    pub file: PathBuf,
    pub problem: String,
}

impl Error {
    pub fn new(file: &Path, problem: impl Display) -> Self {
        Self {
            file: file.into(),
            problem: excerpt(problem),
        }
    }
}

/// The untyped documents of a file or folder, each with its file.
pub fn documents(path: &Path) -> Result<Vec<(PathBuf, Value)>, Error> {
    let mut documents = Vec::new();
    for file in list(&[path.to_owned()])? {
        let values = read(&file)?.into_iter();
        documents.extend(values.map(|value| (file.clone(), value)));
    }
    Ok(documents)
}

pub fn list(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => files.extend(list_folder(path).map_err(|error| Error::new(path, error))?),
            false => files.push(path.clone()),
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn list_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors keep their lock and backup files under a leading dot.
        let wanted = [".yaml", ".yml", ".json"]
            .iter()
            .any(|end| name.ends_with(end));
        if wanted && !name.starts_with('.') && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

pub fn read(file: &Path) -> Result<Vec<Value>, Error> {
    let text = read_text(file).map_err(|error| Error::new(file, error))?;
    if text.trim().is_empty() {
        // A save that failed half-way must not remove every function.
        let advice = "it is empty; if it is meant to hold nothing, put a comment in it";
        return Err(Error::new(file, advice));
    }
    parse(&text).map_err(|problem| Error::new(file, problem))
}

fn read_text(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let size = File::open(file)?
        .take(MAX_FILE_SIZE + 1)
        .read_to_end(&mut bytes)?;
    if size as u64 > MAX_FILE_SIZE {
        let limit = format_bytes(MAX_FILE_SIZE);
        return Err(io::Error::other(format!(
            "a file may hold {limit}: split it"
        )));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    io::read_to_string(
        decoder
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes.as_slice()),
    )
}

pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_documents: MAX_VALUES,
            max_events: 4 * MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        // As kubectl reads them.
        legacy_octal_numbers: true,
        // A snippet could show a Secret.
        with_snippet: false,
    };
    let documents = serde_saphyr::from_str_multiple_with_options::<Value, Vec<_>>(text, options);
    let mut documents = documents.map_err(|error| explain(&error))?;
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(normalize);
    Ok(documents)
}

fn explain(error: &YamlError) -> String {
    let mut cause = error;
    while let YamlError::AliasError { error, .. } = cause {
        cause = error;
    }
    let problem = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let line = error.location().map_or(1, |at| at.line());
    match cause {
        YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. } => format!(
            "{problem}: a file may nest {MAX_DEPTH} deep and hold {MAX_VALUES} values, aliases expanded"
        ),
        // Its own message quotes the value, which may be a Secret's.
        YamlError::NonFiniteFloat { .. } => {
            format!("invalid YAML: the number at line {line} is too large: put it in quotes")
        }
        _ => format!("invalid YAML: {problem}"),
    }
}

/// On the way to the API server, a null field is dropped and 1.0 becomes 1.
fn normalize(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(normalize);
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Number(number) => {
            let whole = number
                .as_f64()
                .and_then(|it| it.to_string().parse::<i64>().ok());
            if let Some(whole) = whole.filter(|_| number.is_f64()) {
                *value = whole.into();
            }
        }
        _ => {}
    }
}

/// Makes `path` absolute, taking it as relative to the folder of `file`.
pub fn beside(file: &Path, path: &str) -> Result<PathBuf, Error> {
    path::absolute(file.with_file_name(path)).map_err(|error| Error::new(file, error))
}
