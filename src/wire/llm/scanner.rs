//! Filling a [`Payload`] from the bytes of one JSON object.
//!
//! An object's keys come in any order, so its shape may be known only at its end. The shapes never
//! give one path two meanings that conflict, so their paths make one tree, and every object is read
//! with all of them at once.

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::{
    payload::Payload,
    shapes::{Fact, SHAPES},
};
use crate::wire::json::{JsonValue, ObjectParser, Visitor};

/// The most bytes of a key, a word or a model's name that are kept.
const LONGEST_WORD: usize = 256;

/// More objects and arrays than the deepest path goes through.
const MAX_LEVELS: usize = 10;

#[derive(Debug)]
pub(super) struct PayloadScanner {
    parser: ObjectParser,
    walk: Walk,
}

impl PayloadScanner {
    pub(super) fn new() -> Self {
        let walk = Walk {
            node: PathNode::root(),
            enclosing: SmallVec::new(),
            payload: Payload::default(),
        };
        Self { parser: ObjectParser::new(LONGEST_WORD), walk }
    }

    /// Reads more of the object, and returns the bytes that follow its end.
    pub(super) fn read<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        self.parser.read(bytes, &mut self.walk)
    }

    /// What the object says, once all of it has been read.
    pub(super) fn payload(&mut self) -> Option<&mut Payload> {
        self.parser.has_closed().then_some(&mut self.walk.payload)
    }

    /// Whether no more bytes could make an object of those so far.
    pub(super) fn is_malformed(&self) -> bool {
        self.parser.is_malformed()
    }

    /// Gets ready for another object.
    pub(super) fn restart(&mut self) {
        self.parser.restart();
        self.walk.enclosing.clear();
        self.walk.payload.clear();
    }
}

/// Follows the parser through the tree of paths.
#[derive(Debug)]
struct Walk {
    /// The path of the value that is being read. An array's items have the array's path.
    node: &'static PathNode,
    enclosing: SmallVec<[&'static PathNode; MAX_LEVELS]>,
    payload: Payload,
}

impl Visitor for Walk {
    fn longest_key(&self) -> usize {
        LONGEST_WORD
    }

    fn select(&mut self, key: &[u8]) -> bool {
        let parent = self.enclosing.last().copied().unwrap_or_else(PathNode::root);
        // The parent has turned out not to be empty.
        for fact in &parent.facts {
            if let Fact::Shows(sign) = fact {
                self.payload.note(*sign);
            }
        }
        let Some(node) = parent.member(key) else { return false };
        for fact in &node.facts {
            if let Fact::Key(sign) = fact {
                self.payload.note(*sign);
            }
        }
        self.node = node;
        true
    }

    fn enter(&mut self) -> bool {
        let enters = self.enclosing.len() < MAX_LEVELS && self.node.is_worth_entering();
        if enters {
            self.enclosing.push(self.node);
        }
        enters
    }

    fn leave(&mut self) {
        self.node = self.enclosing.pop().unwrap_or_else(PathNode::root);
        if self.node.facts.iter().any(|fact| matches!(fact, Fact::Step)) {
            self.payload.end_step();
        }
    }

    fn visit(&mut self, value: JsonValue<'_>) {
        for fact in &self.node.facts {
            self.payload.read(*fact, value);
        }
    }
}

/// The end of a path. A key counts only at its own path, so nothing that a model generates can be
/// taken for one.
#[derive(Debug, Default)]
struct PathNode {
    key: &'static str,
    facts: Vec<Fact>,
    members: Vec<PathNode>,
}

impl PathNode {
    /// The outermost object.
    fn root() -> &'static Self {
        static ROOT: LazyLock<PathNode> = LazyLock::new(|| {
            let mut root = PathNode::default();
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

    fn member(&self, key: &[u8]) -> Option<&Self> {
        // Most keys differ in their length or first byte, which spares a call to compare them.
        self.members.iter().find(|member| {
            let name = member.key.as_bytes();
            name.len() == key.len() && name.first() == key.first() && name == key
        })
    }

    /// Whether there is anything to learn inside an object or array at this path.
    fn is_worth_entering(&self) -> bool {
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
