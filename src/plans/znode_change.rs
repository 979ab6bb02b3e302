//! A change of one znode, and the commands that make it. A name is quoted for the client first, then for the shell.

use serde::{Deserialize, Serialize};

use crate::base::text::{literal, shell_word};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZnodeChange {
    #[serde(flatten)]
    pub op: ZnodeOp,
    /// As ClickHouse sees it, so without the chroot.
    pub path: String,
    pub ensemble: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chroot: Option<String>,
    /// `host:port` of a member, if any is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum ZnodeOp {
    /// A persistent znode.
    Create {
        value: String,
        /// The path ends in the ten digits that the ensemble would have chosen when the plan was made. A client lets
        /// it choose anew. One that takes the path as it is gets the same result, or is refused.
        sequential: bool,
    },
    Set {
        value: String,
        version: i32,
    },
    Delete {
        version: i32,
    },
}

impl ZnodeOp {
    pub const CREATE_EMPTY: Self = Self::Create { value: String::new(), sequential: false };
}

impl ZnodeChange {
    /// A label and one line for each client.
    pub fn commands(&self) -> Vec<(String, String)> {
        let path =
            format!("{}{}", self.chroot.as_deref().unwrap_or_default().trim_end_matches('/'), self.path);
        let place = match (&self.member, &self.chroot) {
            (Some(_), _) => "",
            (None, Some(_)) => ", on a member of the ensemble",
            (None, None) => ", on a member of the ensemble; put ClickHouse's <root>, if any, before the path",
        };
        let labelled = |client: &str, words: Option<Vec<String>>| {
            let line = match words {
                Some(words) => words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
                None => format!("# {client} cannot quote this path: use another client"),
            };
            (format!("{client}{place}"), line)
        };
        vec![labelled("keeper-client", self.keeper_client(&path)), labelled("zkCli.sh", self.zk_cli(&path))]
    }

    fn keeper_client(&self, path: &str) -> Option<Vec<String>> {
        // Some versions split the query at each semicolon before they look at quotes.
        if path.contains(|c: char| c == ';' || c.is_control()) {
            return None;
        }
        let path = literal(path);
        let query = match &self.op {
            // `create` refuses an empty value.
            ZnodeOp::Create { .. } => format!("touch {path}"),
            ZnodeOp::Set { value, version } => format!("set {path} {} {version}", literal(value)),
            ZnodeOp::Delete { version } => format!("rm {path} {version}"),
        };
        let mut words = vec!["clickhouse", "keeper-client"];
        if let Some((host, port)) = self.member.as_deref().and_then(|member| member.rsplit_once(':')) {
            words.extend(["--host", host.trim_matches(['[', ']']), "--port", port]);
        }
        words.extend(["--query", query.as_str()]);
        Some(words.into_iter().map(str::to_owned).collect())
    }

    /// Given as arguments, a command bypasses the client's own parser, which has no escapes.
    fn zk_cli(&self, path: &str) -> Option<Vec<String>> {
        if path.contains(char::is_control) {
            return None;
        }
        let mut words = vec!["zkCli.sh".to_owned()];
        let mut add = |more: &[&str]| words.extend(more.iter().map(|&word| word.to_owned()));
        if let Some(member) = &self.member {
            add(&["-server", member]);
        }
        match &self.op {
            ZnodeOp::Create { .. } => add(&["create", path]),
            ZnodeOp::Set { value, version } => add(&["set", "-v", &version.to_string(), path, value]),
            ZnodeOp::Delete { version } => add(&["delete", "-v", &version.to_string(), path]),
        }
        Some(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(op: ZnodeOp, path: &str) -> Vec<String> {
        let (chroot, member) = (Some("/root".to_owned()), Some("[::1]:2181".to_owned()));
        let change =
            ZnodeChange { op, path: path.to_owned(), ensemble: "default".to_owned(), chroot, member };
        change.commands().into_iter().map(|(_, line)| line).collect()
    }

    #[test]
    fn a_name_survives_both_quotings() {
        let lines = lines(ZnodeOp::Set { value: "0".to_owned(), version: 3 }, "/it's $(x)");
        let query = r"set '/root/it\'s $(x)' '0' 3";
        assert_eq!(
            shlex::split(&lines[0]).unwrap()[2..],
            ["--host", "::1", "--port", "2181", "--query", query]
        );
        assert_eq!(shlex::split(&lines[1]).unwrap()[3..], ["set", "-v", "3", "/root/it's $(x)", "0"]);
    }

    #[test]
    fn a_name_that_cannot_be_quoted_gives_a_comment() {
        let comments = |path| {
            lines(ZnodeOp::CREATE_EMPTY, path).iter().map(|line| line.starts_with('#')).collect::<Vec<_>>()
        };
        assert_eq!(comments("/a;b"), [true, false]);
        assert_eq!(comments("/a\nb"), [true, true]);
    }
}
