//! Indexes into a `Table`, one type for each of its lists.

use std::ops::Index;

use super::{Block, Function, Line, Table};

macro_rules! id {
    ($name:ident $(, $list:ident: $item:ty)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        $(impl Index<$name> for Table {
            type Output = $item;
            fn index(&self, id: $name) -> &$item {
                &self.$list[id.index()]
            }
        })?
    };
}

id!(BlockId, blocks: Block);
id!(EdgeId);
id!(FunctionId, functions: Function);
id!(SourceFunctionId);
id!(LineId, lines: Line);
id!(FileId, files: String);
