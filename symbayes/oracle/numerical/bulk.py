def in_bulk(expression, variable):
    return expression
