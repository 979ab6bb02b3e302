//! A map with a fixed set of keys. They are checked before any is read, so that a misspelt key is reported as
//! that and not as a missing one.

use anyhow::{Error, Result};

use super::node::Node;
use super::tree::{Value, is_word};
use super::{Identity, Secret, Tls, tls};

const SECRET_SUFFIXES: [&str; 3] = ["", "_file", "_env"];

pub struct Section<'a> {
    node: Node<'a>,
    entries: Vec<(&'a str, Node<'a>)>,
}

impl<'a> Section<'a> {
    pub fn new(node: &Node<'a>, keys: &[&str]) -> Result<Self> {
        Self::with_secrets(node, keys, &[])
    }

    /// Each secret `x` is also a key as `x_file` and `x_env`.
    pub fn with_secrets(node: &Node<'a>, keys: &[&str], secrets: &[&str]) -> Result<Self> {
        let spellings: Vec<String> = secrets.iter().flat_map(|name| secret_keys(name)).collect();
        let valid: Vec<&str> = keys.iter().copied().chain(spellings.iter().map(String::as_str)).collect();
        let entries = node.entries()?;
        match entries.iter().find(|(key, _)| !valid.contains(key)) {
            Some((key, entry)) => Err(unknown("key", node, key, entry, &valid)),
            None => Ok(Self { node: node.clone(), entries }),
        }
    }

    /// A key that was left out reads as an empty value.
    pub fn get(&self, key: &str) -> Node<'a> {
        self.find(key).cloned().unwrap_or_else(|| self.node.child(key, &Value::Empty))
    }

    fn find(&self, wanted: &str) -> Option<&Node<'a>> {
        self.entries.iter().find(|(key, _)| *key == wanted).map(|(_, node)| node)
    }

    pub fn secret(&self, name: &str) -> Result<Option<Secret>> {
        let [inline, file, variable] = secret_keys(name).map(|key| self.find(&key));
        let (node, text) = match (inline, file, variable) {
            (None, None, None) => return Ok(None),
            (Some(node), None, None) => {
                // YAML reads `password: #x` and `password: &x` as nothing at all.
                node.ensure(!node.is_empty(), "has no value: put it in quotes, or remove the key")?;
                (node, node.verbatim()?.to_owned())
            }
            (None, Some(node), None) => (node, node.file_text()?),
            (None, None, Some(node)) => (node, variable_text(node)?),
            _ => {
                return Err(self
                    .node
                    .mistake(format!("give only one of {name}, {name}_file and {name}_env")));
            }
        };
        let text = text.trim_end_matches(['\r', '\n']);
        node.ensure(
            !text.contains(char::is_control),
            "the secret has several lines, or a control character",
        )?;
        Ok(Some(Secret::new(text)))
    }

    /// The certificate and key under `cert_file` and `key_file`, checked to be a pair.
    pub fn identity(&self) -> Result<Option<Identity>> {
        let certificate = self.get("cert_file").optional(Node::file_text)?;
        let key = self.get("key_file").optional(Node::file_text)?;
        let identity = match (certificate, key) {
            (None, None) => return Ok(None),
            (Some(certificate), Some(key)) => {
                Identity { cert_pem: certificate.into_bytes(), key_pem: key.into() }
            }
            _ => return Err(self.node.mistake("cert_file and key_file go together")),
        };
        self.node.locate(identity.certified_key())?;
        Ok(Some(identity))
    }
}

pub fn client_tls(node: &Node) -> Result<Tls> {
    let section = Section::new(node, &["ca_file", "cert_file", "key_file"])?;
    Ok(Tls { ca_pem: section.get("ca_file").optional(authority)?, identity: section.identity()? })
}

pub fn authority(node: &Node) -> Result<Vec<u8>> {
    let pem = node.file_text()?.into_bytes();
    node.locate(tls::roots(&pem))?;
    Ok(pem)
}

/// The error for a key or rule name that is not in `valid`.
pub fn unknown(kind: &str, parent: &Node, name: &str, entry: &Node, valid: &[&str]) -> Error {
    let start: String = name.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&start, &candidate.to_lowercase());
    let nearest =
        valid.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    let is_typo = strsim::damerau_levenshtein(&start, &nearest.to_lowercase()) <= 2;
    // `{password: a,b}` and `{password:ab}` both make a key with no value out of a secret.
    let is_deliberate = !entry.is_empty() && !name.contains(char::is_numeric);
    if is_word(name) && (is_typo || is_deliberate) {
        entry.mistake(format!("unknown {kind}; the nearest is `{nearest}`"))
    } else {
        parent.mistake(format!(
            "unknown {kind}, not shown as it may be part of a secret; the nearest is `{nearest}`. \
             Check for a space after each colon, and quotes around a value with a comma"
        ))
    }
}

fn secret_keys(name: &str) -> [String; 3] {
    SECRET_SUFFIXES.map(|suffix| format!("{name}{suffix}"))
}

fn variable_text(node: &Node) -> Result<String> {
    let name = node.text()?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    node.ensure(is_name, "expected the name of an environment variable, with no `$`")?;
    // Anything but a conventional name may be the secret itself, under the wrong key.
    let shown = if name.contains('_') && !name.contains(char::is_lowercase) { name } else { "that it names" };
    (node.surroundings.variable)(name)
        .ok_or_else(|| node.mistake(format!("the environment variable {shown} is not set")))?
        .into_string()
        .map_err(|_| node.mistake(format!("the environment variable {shown} is not UTF-8")))
}
