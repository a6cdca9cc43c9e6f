/** Compiles large, frequent queries once, with named placeholders (blanks) for the values that change. */
import {
  type BinaryOperationNode,
  type KyselyPlugin,
  OperationNodeTransformer,
  PrimitiveValueListNode,
  type RawBuilder,
  sql,
  ValueListNode,
  ValueNode,
} from "kysely";
import type { Db } from "./store.ts";

interface Blanks {
  now: number;
  taskId: string;
}

const TYPES = { now: "bigint", taskId: "text" };

class Blank {
  constructor(readonly name: keyof Blanks) {}
}

/**
 * A placeholder. It is wrapped in a subquery, which PostgreSQL's planner can't look into. The planner then keeps one
 * plan for all values.
 */
export const blank = <Name extends keyof Blanks>(name: Name) =>
  sql<Blanks[Name]>`(select cast(${new Blank(name)} as ${sql.raw(TYPES[name])}))`;

/**
 * Inlines a query's constants. Both databases replan a statement at every run if its parameters may affect the choice
 * of index.
 */
class ConstantsAsText extends OperationNodeTransformer {
  protected override transformValue(node: ValueNode): ValueNode {
    return node.value instanceof Blank ? node : ValueNode.createImmediate(node.value);
  }

  protected override transformBinaryOperation(node: BinaryOperationNode): BinaryOperationNode {
    const { rightOperand: list } = node;
    const rightOperand = PrimitiveValueListNode.is(list)
      ? ValueListNode.create(list.values.map(ValueNode.create))
      : list;
    return super.transformBinaryOperation({ ...node, rightOperand });
  }
}

const constantsAsText: KyselyPlugin = {
  transformQuery: ({ node }) => new ConstantsAsText().transformNode(node),
  transformResult: async ({ result }) => result,
};

/**
 * Apart from its blanks, every value in the query must be a constant in the code, because it is inlined in the SQL
 * text.
 */
export function compileOnce<Row>(db: Db, query: RawBuilder<Row>) {
  const compiled = query.withPlugin(constantsAsText).compile(db);
  return async (values: Partial<Blanks>): Promise<Row[]> => {
    const parameters = compiled.parameters.map((value) => (value instanceof Blank ? values[value.name] : value));
    return (await db.executeQuery<Row>({ ...compiled, parameters })).rows;
  };
}
