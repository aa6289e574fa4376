//! The paths of all shapes, as one tree.
//!
//! An object's keys come in any order, so its shape may be known only at its end. The shapes never
//! give one path two meanings that conflict, so every object is read with all of them at once.

use std::sync::LazyLock;

use super::{fact::Fact, shapes::SHAPES};

/// The end of a path. A key counts only at its own path, so nothing that a model generates can be
/// taken for one.
#[derive(Debug, Default)]
pub(super) struct Node {
    key: &'static str,
    pub(super) facts: Vec<Fact>,
    members: Vec<Node>,
}

impl Node {
    /// The outermost object.
    pub(super) fn root() -> &'static Self {
        static ROOT: LazyLock<Node> = LazyLock::new(|| {
            let mut root = Node::default();
            for table in SHAPES.into_iter().flatten() {
                for under in table.under {
                    for (path, fact) in table.facts {
                        root.descend(under).descend(path).facts.push(*fact);
                    }
                }
            }
            root
        });
        &ROOT
    }

    pub(super) fn member(&self, key: &[u8]) -> Option<&Self> {
        // Most keys differ in their length or first byte, which spares a call to compare them.
        self.members.iter().find(|member| {
            let name = member.key.as_bytes();
            name.len() == key.len() && name.first() == key.first() && name == key
        })
    }

    /// Whether there is anything to learn inside an object or array at this path.
    pub(super) fn is_worth_entering(&self) -> bool {
        !self.members.is_empty() || self.facts.iter().any(|fact| matches!(fact, Fact::Shows(_)))
    }

    /// The node at `path` below this one, which is added if it is new.
    fn descend(&mut self, path: &'static str) -> &mut Self {
        let mut node = self;
        for key in path.split_terminator('.') {
            let index = node.members.iter().position(|member| member.key == key);
            let index = index.unwrap_or_else(|| {
                node.members.push(Self { key, ..Self::default() });
                node.members.len() - 1
            });
            node = &mut node.members[index];
        }
        node
    }
}
